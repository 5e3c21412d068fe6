// Whether TensorRT, the driver and a GPU are there and go together.
#pragma once

#include "tensorrt.h"

#include <cuda_runtime_api.h>

namespace rldb {

struct Gpu {
    int index;
    std::string name;
    // All that an engine depends on.
    std::string kind;
    bool shares_memory_with_cpu;
};

// That of the library in use. Fails if the plugin was compiled for another.
std::string tensorrt_version();

// Why CUDA cannot be used here, or nothing.
std::string cuda_obstacle();

// Makes it the calling thread's GPU. Without a GPU, TensorRT makes objects that crash when they are
// deleted, so this comes before any of them.
Gpu select_gpu(int index);

// Fails with CUDA's reason. It allocates nothing otherwise.
void check_cuda(cudaError_t status, const char *doing);

} // namespace rldb
