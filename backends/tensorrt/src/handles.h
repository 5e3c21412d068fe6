// CUDA's resources, each released with its owner.
#pragma once

#include <cuda_runtime_api.h>

namespace rldb {

template <typename Raw, cudaError_t (*release)(Raw)> class Handle {
public:
    Handle() = default;
    Handle(const Handle &) = delete;
    Handle &operator=(const Handle &) = delete;

    ~Handle() {
        if (raw) {
            release(raw);
        }
    }

    // For the CUDA call that makes the resource.
    Raw *receive() { return &raw; }
    Raw get() const { return raw; }

private:
    Raw raw = nullptr;
};

using PinnedMemory = Handle<void *, cudaFreeHost>;
using DeviceMemory = Handle<void *, cudaFree>;
using Stream = Handle<cudaStream_t, cudaStreamDestroy>;
using Event = Handle<cudaEvent_t, cudaEventDestroy>;
using Graph = Handle<cudaGraph_t, cudaGraphDestroy>;
using GraphExec = Handle<cudaGraphExec_t, cudaGraphExecDestroy>;

} // namespace rldb
