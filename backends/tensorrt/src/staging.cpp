#include "staging.h"

#include "device.h"
#include "log.h"

#include <algorithm>
#include <cstring>

namespace rldb {
namespace {

// What TensorRT asks of a tensor's address.
constexpr size_t ALIGNMENT = 256;

char *at(void *block, size_t offset) {
    return static_cast<char *>(block) + offset;
}

} // namespace

Staging::Staging(const std::vector<Tensor> &tensors, bool is_mapped)
    : tensors(tensors), bound(tensors.size()) {
    for (const Tensor &tensor : tensors) {
        offsets.push_back((size_bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
        // An empty tensor needs an address of its own too.
        size_bytes = offsets.back() + std::max<size_t>(tensor.size_bytes, 1);
    }
    size_bytes = std::max<size_t>(size_bytes, 1);
    unsigned flags = is_mapped ? cudaHostAllocMapped : cudaHostAllocDefault;
    check_cuda(cudaHostAlloc(pinned.receive(), size_bytes, flags), "pinning memory");
    std::memset(pinned.get(), 0, size_bytes);
    if (is_mapped) {
        check_cuda(cudaHostGetDevicePointer(&gpu_address, pinned.get(), 0), "mapping memory");
    } else {
        check_cuda(cudaMalloc(device.receive(), size_bytes), "allocating GPU memory");
        gpu_address = device.get();
    }
}

void Staging::give_addresses(nvinfer1::IExecutionContext &context) const {
    for (size_t index = 0; index < tensors.size(); index++) {
        const std::string &name = tensors[index].name_in_engine;
        if (!context.setTensorAddress(name.c_str(), at(gpu_address, offsets[index]))) {
            fail_with_log("TensorRT refuses the memory for '" + name + "'", "try memory=pinned");
        }
    }
}

void Staging::check(const rldb_buffer *buffers, size_t count) const {
    if (count != tensors.size()) {
        fail("there are " + std::to_string(count) + " buffers for " +
             std::to_string(tensors.size()) + " tensors; bind one for each");
    }
    for (size_t index = 0; index < count; index++) {
        const Tensor &tensor = tensors[index];
        if (buffers[index].size_bytes != tensor.size_bytes ||
            (tensor.size_bytes > 0 && !buffers[index].data)) {
            fail("'" + tensor.name + "' needs a buffer of exactly " +
                 std::to_string(tensor.size_bytes) + " bytes");
        }
    }
}

void Staging::bind(const rldb_buffer *buffers) {
    for (size_t index = 0; index < tensors.size(); index++) {
        bound[index] = buffers[index].data;
    }
}

void Staging::read_bound() const {
    for (size_t index = 0; index < tensors.size(); index++) {
        std::copy_n(at(bound[index], 0), tensors[index].size_bytes,
                    at(pinned.get(), offsets[index]));
    }
}

void Staging::write_bound() const {
    for (size_t index = 0; index < tensors.size(); index++) {
        std::copy_n(at(pinned.get(), offsets[index]), tensors[index].size_bytes,
                    at(bound[index], 0));
    }
}

void Staging::enqueue_upload(cudaStream_t stream) const {
    check_cuda(
        cudaMemcpyAsync(gpu_address, pinned.get(), size_bytes, cudaMemcpyHostToDevice, stream),
        "copying to the GPU");
}

void Staging::enqueue_download(cudaStream_t stream) const {
    check_cuda(
        cudaMemcpyAsync(pinned.get(), gpu_address, size_bytes, cudaMemcpyDeviceToHost, stream),
        "copying from the GPU");
}

} // namespace rldb
