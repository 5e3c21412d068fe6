// The memory through which one side's tensors pass between the host and the GPU.
#pragma once

#include "engine.h"
#include "handles.h"
#include "rldb_backend.h"

namespace rldb {

// All the tensors lie in one block, so that one copy moves them.
class Staging {
public:
    // The GPU reads and writes mapped memory in place, which pays where the two share their RAM.
    Staging(const std::vector<Tensor> &tensors, bool is_mapped);

    void give_addresses(nvinfer1::IExecutionContext &context) const;

    // Fails unless there is a buffer of the right size for each tensor.
    void check(const rldb_buffer *buffers, size_t count) const;
    void bind(const rldb_buffer *buffers);

    void read_bound() const;
    void write_bound() const;
    void enqueue_upload(cudaStream_t stream) const;
    void enqueue_download(cudaStream_t stream) const;

private:
    const std::vector<Tensor> &tensors;
    std::vector<size_t> offsets;
    std::vector<void *> bound;
    size_t size_bytes = 0;
    PinnedMemory pinned;
    // Absent for mapped memory.
    DeviceMemory device;
    void *gpu_address = nullptr;
};

} // namespace rldb
