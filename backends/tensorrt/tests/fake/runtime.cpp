// The fake's runtime, engine and execution context.
#include "objects.h"

#include <map>
#include <memory>

namespace fake {
namespace {

const Port &find(const std::vector<Port> &ports, const std::string &name) {
    auto found = std::find_if(ports.begin(), ports.end(), [&](auto &p) { return p.name == name; });
    return found == ports.end() ? unexpected("a name is of one of the tensors"), *found : *found;
}

struct Context : stub::VExecutionContextStub {
    const std::string &onnx;
    const std::vector<Port> &declared;
    std::unique_ptr<Native> native;
    std::map<std::string, void *> addresses;
    IProfiler *profiler = nullptr;
    bool has_run = false;

    Context(const std::string *onnx, const std::vector<Port> *declared, size_t fixed_batch_size)
        : onnx(*onnx), declared(*declared),
          native(fixed_batch_size ? new Native(*onnx, fixed_batch_size) : nullptr) {}
    ~Context() { expect(live("ready graph") == 0, "the context outlives its CUDA graph"); }

    bool setInputShape(const char *name, const Dims &dims) noexcept override {
        const Dims &open = find(declared, name).dims;
        int64_t batch_size = dims.d[std::find(open.d, open.d + open.nbDims, -1) - open.d];
        Call call("set_shape", batch_size);
        native = std::make_unique<Native>(onnx, batch_size);
        return !call.fails();
    }

    Dims getTensorShape(const char *name) const noexcept override {
        return find(native ? native->ports : declared, name).dims;
    }

    bool setTensorAddress(const char *name, void *address) noexcept override {
        Call call("set_address");
        expect(reinterpret_cast<uintptr_t>(address) % 256 == 0, "a tensor is aligned to 256 bytes");
        addresses[name] = address;
        return !call.fails();
    }

    void setProfiler(IProfiler *given) noexcept override { profiler = given; }

    bool enqueueV3(cudaStream_t stream) noexcept override {
        Call call("enqueue");
        expect(has_run || !is_capturing(stream), "the engine runs once before it is captured");
        if (call.fails() || (is_capturing(stream) && !setting("FAKE_NO_CAPTURE").empty())) {
            is_capturing(stream) ? spoil_capture(stream) : void();
            return false;
        }
        std::vector<rldb_buffer> inputs, outputs;
        for (const Port &port : native->ports) {
            rldb_buffer buffer{addresses[port.name], port.size_bytes()};
            (port.is_input ? inputs : outputs).push_back(buffer);
        }
        enqueue(stream, [=] { compute(inputs, outputs); });
        if (profiler) {
            profiler->reportLayerTime("all fused", has_run ? 2 : 100);
        }
        return has_run = true;
    }

    void compute(const std::vector<rldb_buffer> &inputs, const std::vector<rldb_buffer> &outputs) {
        std::map<char *, size_t> spans;
        for (const auto *side : {&inputs, &outputs}) {
            for (const rldb_buffer &buffer : *side) {
                expect(is_on_gpu(buffer.data, buffer.size_bytes), "a tensor is in GPU memory");
                expect(spans.emplace(static_cast<char *>(buffer.data), buffer.size_bytes).second,
                       "each tensor has its own address");
            }
        }
        char *end = nullptr;
        for (auto [start, size] : spans) {
            expect(start >= end, "tensors do not overlap");
            end = start + size;
        }
        const rldb_backend &backend = native->backend;
        expect(!backend.bind(native->model, inputs.data(), inputs.size(), outputs.data(),
                             outputs.size()) &&
                   !backend.run(native->model),
               "the graph runs");
        if (!setting("FAKE_WRONG").empty()) {
            *static_cast<float *>(outputs[0].data) += 0.25f;
        }
    }
};

struct Engine : stub::VCudaEngineStub {
    std::string onnx;
    int64_t max_batch_size;
    std::vector<Port> ports;

    Engine(std::string onnx, int64_t max_batch_size)
        : onnx(onnx), max_batch_size(max_batch_size),
          ports(declared_ports(onnx, own_batch_size(onnx))) {
        // TensorRT need not keep the order of the outputs.
        auto is_output = [](const Port &port) { return !port.is_input; };
        std::reverse(std::find_if(ports.begin(), ports.end(), is_output), ports.end());
    }
    ~Engine() { expect(live("context") <= live("engine"), "the engine outlives its context"); }

    IExecutionContext *
    createExecutionContext(ExecutionContextAllocationStrategy) noexcept override {
        size_t fixed_batch_size = max_batch_size ? 0 : own_batch_size(onnx);
        return make<IExecutionContext, Context>("context", &onnx, &ports, fixed_batch_size);
    }

    int32_t getNbIOTensors() const noexcept override { return ports.size(); }
    const char *getIOTensorName(int32_t at) const noexcept override {
        return ports[at].name.c_str();
    }
    Dims getTensorShape(const char *name) const noexcept override { return find(ports, name).dims; }
    TensorFormat getTensorFormat(const char *) const noexcept override {
        return TensorFormat::kLINEAR;
    }

    TensorLocation getTensorLocation(const char *) const noexcept override {
        return TensorLocation::kDEVICE;
    }

    TensorIOMode getTensorIOMode(const char *name) const noexcept override {
        return find(ports, name).is_input ? TensorIOMode::kINPUT : TensorIOMode::kOUTPUT;
    }

    DataType getTensorDataType(const char *name) const noexcept override {
        const std::map<int32_t, DataType> types{{RLDB_FLOAT32, DataType::kFLOAT},
                                                {RLDB_INT64, DataType::kINT64},
                                                {RLDB_INT8, DataType::kINT8},
                                                {RLDB_UINT8, DataType::kUINT8},
                                                {RLDB_BOOL, DataType::kBOOL}};
        return types.at(find(ports, name).data_type);
    }

    Dims getProfileShape(const char *name, int32_t,
                         OptProfileSelector which) const noexcept override {
        Dims dims = find(ports, name).dims;
        int64_t size = which == OptProfileSelector::kMAX ? std::max<int64_t>(max_batch_size, 1) : 1;
        std::replace(dims.d, dims.d + dims.nbDims, int64_t{-1}, size);
        return dims;
    }
};

struct Runtime : stub::VRuntimeStub {
    ILogger *logger;

    explicit Runtime(ILogger *logger) : logger(logger) {}
    ~Runtime() { expect(live("engine") <= live("runtime"), "the runtime outlives its engine"); }
    int32_t getNbDLACores() const noexcept override { return is_orin() ? 2 : 0; }
    void setDLACore(int32_t core) noexcept override { Call("run_on_dla", core); }

    ICudaEngine *deserializeCudaEngine(const void *blob, size_t size) noexcept override {
        std::string bytes(static_cast<const char *>(blob), size), heading = engine_heading();
        if (bytes.compare(0, heading.size(), heading) != 0) {
            logger->log(ILogger::Severity::kERROR, "the fake did not build this");
            return nullptr;
        }
        return make<ICudaEngine, Engine>("engine", bytes.substr(bytes.find('\n') + 1),
                                         std::stoll(bytes.substr(heading.size(), 20)));
    }
};

} // namespace
} // namespace fake

extern "C" int32_t getInferLibVersion() noexcept {
    std::string version = fake::setting("FAKE_VERSION");
    return version.empty() ? NV_TENSORRT_VERSION : std::stoi(version);
}

extern "C" void *createInferRuntime_INTERNAL(void *logger, int32_t) noexcept {
    using namespace fake;
    return make<IRuntime, Runtime>("runtime", static_cast<ILogger *>(logger));
}
