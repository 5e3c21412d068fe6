#include "session.h"

#include "log.h"

#include <chrono>

namespace rldb {

using Clock = std::chrono::steady_clock;

Session::Session(std::unique_ptr<Engine> loaded, const Gpu &gpu, const Options &options,
                 bool profiles)
    : gpu(gpu), is_mapped(options.maps_memory.value_or(gpu.shares_memory_with_cpu)),
      engine(std::move(loaded)), inputs(engine->inputs, is_mapped),
      outputs(engine->outputs, is_mapped) {
    check_cuda(cudaStreamCreateWithFlags(stream.receive(), cudaStreamNonBlocking),
               "making a stream");
    for (Event *event : {&began, &uploaded, &computed, &downloaded}) {
        check_cuda(cudaEventCreate(event->receive()), "making an event");
    }
    inputs.give_addresses(engine->context());
    outputs.give_addresses(engine->context());
    // TensorRT finishes its set-up in the first run, which a capture must not see.
    run_on_gpu();
    if (profiles) {
        // A CUDA graph would hide the layers.
        layer_times = std::make_unique<LayerTimes>();
        engine->context().setProfiler(layer_times.get());
    } else if (options.cuda_graph.value_or(true)) {
        capture(options.cuda_graph.has_value());
    }
}

Session::~Session() {
    cudaSetDevice(gpu.index);
}

void Session::enqueue() {
    if (graph.get()) {
        check_cuda(cudaGraphLaunch(graph.get(), stream.get()), "launching the engine");
    } else if (!engine->context().enqueueV3(stream.get())) {
        fail_with_log("TensorRT cannot run the engine", "check the GPU, or export it again");
    }
}

void Session::run_on_gpu() {
    auto mark = [&](const Event &event) {
        check_cuda(cudaEventRecord(event.get(), stream.get()), "recording an event");
    };
    try {
        if (!is_mapped) {
            mark(began);
            inputs.enqueue_upload(stream.get());
        }
        mark(uploaded);
        enqueue();
        mark(computed);
        if (!is_mapped) {
            outputs.enqueue_download(stream.get());
            mark(downloaded);
        }
    } catch (...) {
        // What was enqueued must end before its memory is freed or written again.
        cudaStreamSynchronize(stream.get());
        throw;
    }
    check_cuda(cudaStreamSynchronize(stream.get()), "running the engine");
}

// An engine with loops or DLA layers cannot be captured, and is enqueued layer by layer.
void Session::capture(bool is_required) {
    Graph captured;
    if (cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal) == cudaSuccess) {
        bool is_enqueued = engine->context().enqueueV3(stream.get());
        if (cudaStreamEndCapture(stream.get(), captured.receive()) == cudaSuccess && is_enqueued &&
            cudaGraphInstantiateWithFlags(graph.receive(), captured.get(), 0) != cudaSuccess) {
            *graph.receive() = nullptr;
        }
    }
    if (!graph.get()) {
        cudaGetLastError();
        std::string failure = with_log("the engine cannot be captured as a CUDA graph",
                                       "drop cuda_graph=1 to run it without one");
        if (is_required) {
            fail(failure);
        }
    }
}

void Session::bind(const rldb_buffer *input_buffers, size_t input_count,
                   const rldb_buffer *output_buffers, size_t output_count) {
    inputs.check(input_buffers, input_count);
    outputs.check(output_buffers, output_count);
    inputs.bind(input_buffers);
    outputs.bind(output_buffers);
    is_bound = true;
}

void Session::run() {
    if (!is_bound) {
        fail("no memory is bound; call bind before run");
    }
    has_run = false;
    // The host may call from any thread, and each has its own current GPU.
    check_cuda(cudaSetDevice(gpu.index), "selecting the GPU");
    Clock::time_point before = Clock::now();
    inputs.read_bound();
    Clock::duration copying = Clock::now() - before;
    run_on_gpu();
    before = Clock::now();
    outputs.write_bound();
    host_copy_ns = std::chrono::nanoseconds(copying + (Clock::now() - before)).count();
    has_run = true;
    if (layer_times) {
        layer_times->end_run();
    }
}

Settings Session::settings() const {
    return {{"gpu_index", std::to_string(gpu.index)},
            {"gpu", gpu.name},
            {"memory", is_mapped ? "mapped" : "pinned"},
            {"cuda_graph", graph.get() ? "1" : "0"},
            {"trial_run_at_load", "1"},
            {"threads", "1"}};
}

uint64_t Session::ns_between(const Event &first, const Event &second) const {
    float ms = 0;
    check_cuda(cudaEventElapsedTime(&ms, first.get(), second.get()), "reading an event");
    return static_cast<uint64_t>(double{ms} * 1e6 + 0.5);
}

void Session::split_time(rldb_phase_time_fn report, void *context) const {
    if (has_run) {
        uint64_t moving =
            is_mapped ? 0 : ns_between(began, uploaded) + ns_between(computed, downloaded);
        report(context, "copy", host_copy_ns + moving);
        report(context, "compute", ns_between(uploaded, computed));
    }
}

void Session::profile(rldb_operator_time_fn report, void *context) const {
    if (!layer_times) {
        fail("the model was not loaded with RLDB_LOAD_PROFILE");
    }
    layer_times->report(report, context);
}

} // namespace rldb
