// The fake's CUDA runtime.
#include "fake.h"

#include <chrono>
#include <cstring>
#include <optional>
#include <vector>

using Work = std::vector<std::function<void()>>;

struct CUstream_st {
    Work pending;
    std::optional<Work> captured;
    bool is_spoilt = false;
};

struct CUevent_st {
    std::optional<std::chrono::steady_clock::time_point> reached;
};

struct CUgraph_st {
    Work work;
};

struct CUgraphExec_st {
    Work work;
};

namespace fake {
namespace {

size_t pending_count;

template <typename Object> cudaError_t create(const Call &call, Object **made, const char *kind) {
    if (call.fails()) {
        return cudaErrorMemoryAllocation;
    }
    track(*made = new Object, kind);
    return cudaSuccess;
}

template <typename Object> cudaError_t destroy(Object *object, const char *kind) {
    untrack(object, kind);
    delete object;
    return cudaSuccess;
}

cudaError_t allocate(const Call &call, void **memory, size_t size, const char *kind) {
    if (call.fails()) {
        return cudaErrorMemoryAllocation;
    }
    *memory = std::aligned_alloc(256, (size + 255) / 256 * 256);
    // NaN, to show in whatever reads it too early.
    std::memset(*memory, 0xff, size);
    track(*memory, kind, size);
    return cudaSuccess;
}

} // namespace

void enqueue(cudaStream_t stream, std::function<void()> work) {
    expect(stream && live("stream") > 0, "work goes on the plugin's own stream");
    pending_count += !stream->captured;
    (stream->captured ? *stream->captured : stream->pending).push_back(std::move(work));
}

bool is_capturing(cudaStream_t stream) {
    return stream->captured.has_value();
}

void spoil_capture(cudaStream_t stream) {
    stream->is_spoilt = true;
}

bool has_pending_work() {
    return pending_count > 0;
}

bool has_gpu() {
    return setting("FAKE_DRIVER").empty();
}

bool is_orin() {
    return setting("FAKE_GPU").find("Orin") != std::string::npos;
}

} // namespace fake

using namespace fake;

cudaError_t cudaGetDeviceCount(int *count) {
    std::string driver = setting("FAKE_DRIVER");
    *count = has_gpu() ? 2 : 0;
    return has_gpu()                ? cudaSuccess
           : driver == "no_gpu"     ? cudaErrorNoDevice
           : driver == "mismatched" ? cudaErrorSystemDriverMismatch
                                    : cudaErrorInsufficientDriver;
}

cudaError_t cudaDriverGetVersion(int *version) {
    std::string driver = setting("FAKE_DRIVER");
    *version = driver == "none" ? 0 : driver == "old" ? 11040 : CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetLastError() {
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t) {
    return "a fake failure";
}

cudaError_t cudaSetDevice(int index) {
    return Call("set_device", index).fails() ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int) {
    Call call("get_properties");
    std::strcpy(properties->name, setting("FAKE_GPU", "Fake GPU").c_str());
    properties->integrated = is_orin();
    properties->canMapHostMemory = 1;
    return call.fails() ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t cudaHostAlloc(void **memory, size_t size, unsigned flags) {
    const char *kind = flags & cudaHostAllocMapped ? "mapped" : "pinned";
    return allocate(Call(kind, size), memory, size, kind);
}

cudaError_t cudaMalloc(void **memory, size_t size) {
    return allocate(Call("malloc", size), memory, size, "device");
}

cudaError_t cudaHostGetDevicePointer(void **mapped, void *memory, unsigned) {
    expect(is_on_gpu(memory, 1), "only mapped memory has an address on the GPU");
    *mapped = memory;
    return Call("get_pointer").fails() ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t cudaFreeHost(void *memory) {
    untrack(memory, is_on_gpu(memory, 1) ? "mapped" : "pinned");
    std::free(memory);
    return cudaSuccess;
}

cudaError_t cudaFree(void *memory) {
    untrack(memory, "device");
    std::free(memory);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, cudaMemcpyKind direction,
                            cudaStream_t stream) {
    bool is_upload = direction == cudaMemcpyHostToDevice;
    Call call(is_upload ? "upload" : "download", size);
    expect(is_on_gpu(is_upload ? to : from, size), "a copy stays within GPU memory");
    expect(!is_on_gpu(is_upload ? from : to, size), "a copy's other end is on the host");
    if (call.fails()) {
        return cudaErrorUnknown;
    }
    enqueue(stream, [=] { std::memcpy(to, from, size); });
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned) {
    return create(Call("make_stream"), stream, "stream");
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    expect(!stream->captured, "end a capture before its stream");
    return destroy(stream, "stream");
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    Call call("wait");
    expect(!stream->captured, "a stream that is being captured cannot be waited for");
    for (const auto &work : stream->pending) {
        work();
    }
    pending_count -= stream->pending.size();
    stream->pending.clear();
    return call.fails() ? cudaErrorLaunchFailure : cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    return create(Call("make_event"), event, "event");
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return destroy(event, "event");
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    Call call("record");
    if (call.fails()) {
        return cudaErrorUnknown;
    }
    event->reached.reset();
    enqueue(stream, [=] { event->reached = std::chrono::steady_clock::now(); });
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t first, cudaEvent_t second) {
    expect(first->reached && second->reached && first->reached <= second->reached,
           "time runs between two events that were reached, in order");
    *ms = std::chrono::duration<float, std::milli>(*second->reached - *first->reached).count();
    return Call("elapsed").fails() ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    if (Call("begin_capture").fails()) {
        return cudaErrorUnknown;
    }
    stream->captured.emplace();
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    Call call("end_capture");
    expect(stream->captured.has_value(), "end only a capture that began");
    *graph = nullptr;
    cudaError_t status =
        stream->is_spoilt ? cudaErrorStreamCaptureInvalidated : create(call, graph, "graph");
    if (status == cudaSuccess) {
        (*graph)->work = *stream->captured;
    }
    stream->captured.reset();
    stream->is_spoilt = false;
    return status;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return destroy(graph, "graph");
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *ready, cudaGraph_t graph,
                                          unsigned long long) {
    Call call("instantiate");
    expect(!graph->work.empty(), "a graph holds the engine's work");
    cudaError_t status = create(call, ready, "ready graph");
    if (status == cudaSuccess) {
        (*ready)->work = graph->work;
    }
    return status;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) {
    return destroy(ready, "ready graph");
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream) {
    Call call("launch");
    if (call.fails()) {
        return cudaErrorLaunchFailure;
    }
    for (const auto &work : ready->work) {
        enqueue(stream, work);
    }
    return cudaSuccess;
}
