#include "device.h"

namespace rldb {
namespace {

std::string tensorrt_text(int packed) {
    int per_major = packed >= 10000 ? 10000 : 1000;
    return std::string(RLDB_TRT_RTX ? "RTX " : "") + std::to_string(packed / per_major) + "." +
           std::to_string(packed % per_major / 100) + "." + std::to_string(packed % 100);
}

std::string cuda_text(int packed) {
    return std::to_string(packed / 1000) + "." + std::to_string(packed % 1000 / 10);
}

} // namespace

std::string tensorrt_version() {
    int found = getInferLibVersion();
    if (found / 100 != NV_TENSORRT_VERSION / 100) {
        fail("the plugin was compiled for TensorRT " + tensorrt_text(NV_TENSORRT_VERSION) +
             ", and the library here is " + tensorrt_text(found) +
             "; compile it again with `rldb install tensorrt`");
    }
    return tensorrt_text(found);
}

std::string cuda_obstacle() {
    int count = 0, driver = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaSuccess && count > 0) {
        return "";
    }
    cudaGetLastError();
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
        return "there is no NVIDIA driver; install one, or start the container with the NVIDIA "
               "runtime";
    }
    if (status == cudaSuccess || status == cudaErrorNoDevice) {
        return "the NVIDIA driver finds no GPU; check CUDA_VISIBLE_DEVICES, and on a Jetson that "
               "you are in the group video";
    }
    if (status == cudaErrorInsufficientDriver) {
        return "the NVIDIA driver is for CUDA " + cuda_text(driver) +
               ", too old for the plugin's " + cuda_text(CUDART_VERSION) +
               "; update it, or compile the plugin against that CUDA";
    }
    if (status == cudaErrorSystemDriverMismatch) {
        return "the NVIDIA driver's library and its kernel module are of different versions; "
               "reboot, or install the driver again";
    }
    return std::string("CUDA does not start (") + cudaGetErrorString(status) +
           "); check the driver, and on a Jetson that you are in the group video";
}

Gpu select_gpu(int index) {
    if (std::string obstacle = cuda_obstacle(); !obstacle.empty()) {
        fail(obstacle);
    }
    int count = 0;
    check_cuda(cudaGetDeviceCount(&count), "counting the GPUs");
    if (index >= count) {
        fail("there is no GPU " + std::to_string(index) + "; CUDA sees " + std::to_string(count) +
             ", numbered from 0");
    }
    cudaDeviceProp properties{};
    check_cuda(cudaSetDevice(index), "selecting the GPU");
    check_cuda(cudaGetDeviceProperties(&properties, index), "asking about the GPU");
    std::string name = properties.name;
    std::string kind = name + " sm_" + std::to_string(properties.major) +
                       std::to_string(properties.minor) + " x" +
                       std::to_string(properties.multiProcessorCount);
    return {index, name, kind, properties.integrated && properties.canMapHostMemory};
}

void check_cuda(cudaError_t status, const char *doing) {
    if (status != cudaSuccess) {
        cudaGetLastError();
        fail(std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(status) +
             (status == cudaErrorMemoryAllocation ? "; free some memory, or use a smaller batch"
                                                  : "; check the GPU and its driver"));
    }
}

} // namespace rldb
