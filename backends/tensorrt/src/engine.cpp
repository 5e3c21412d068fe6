#include "engine.h"

#include "log.h"

#include <algorithm>

namespace rldb {
namespace {

using namespace nvinfer1;

// The ABI's number for a type, and its size.
std::pair<int32_t, size_t> element_of(DataType type, const std::string &tensor) {
    switch (type) {
    case DataType::kFLOAT: return {RLDB_FLOAT32, 4};
    case DataType::kHALF: return {RLDB_FLOAT16, 2};
    case DataType::kINT8: return {RLDB_INT8, 1};
    case DataType::kUINT8: return {RLDB_UINT8, 1};
    case DataType::kINT32: return {RLDB_INT32, 4};
    case DataType::kBOOL: return {RLDB_BOOL, 1};
#if RLDB_TRT_API >= 10
    case DataType::kINT64: return {RLDB_INT64, 8};
#endif
    default:
        fail("tensor '" + tensor + "' is of a type that rldb cannot hold, such as BF16 or FP8; " +
             "build the engine with FP32 inputs and outputs");
    }
}

bool is_open(const Dims &dims) {
    return dims.nbDims < 0 || std::count(dims.d, dims.d + dims.nbDims, -1) > 0;
}

void match_graph(std::vector<Tensor> &tensors, const std::vector<std::string> &names) {
    auto place = [&](const Tensor &one) { return std::find(names.begin(), names.end(), one.name); };
    for (Tensor &tensor : tensors) {
        // The parser puts this before the name of an input that is an output too.
        if (place(tensor) == names.end() && tensor.name.rfind("__", 0) == 0) {
            tensor.name.erase(0, 2);
        }
    }
    std::stable_sort(tensors.begin(), tensors.end(),
                     [&](const Tensor &a, const Tensor &b) { return place(a) < place(b); });
}

} // namespace

Engine::Engine(std::string_view plan, std::optional<int> dla_core, size_t batch_size,
               const Outline *outline)
    : runtime(createInferRuntime(logger())) {
    if (!runtime) {
        fail_with_log("TensorRT cannot make its runtime", "check that its installation is whole");
    }
    if (dla_core) {
        if (*dla_core >= runtime->getNbDLACores()) {
            fail("there is no DLA core " + std::to_string(*dla_core) + " here; drop dla_core");
        }
        runtime->setDLACore(*dla_core);
    }
    engine.reset(runtime->deserializeCudaEngine(plan.data(), plan.size()));
    if (!engine) {
        throw Unreadable(with_log("TensorRT cannot load the engine",
                                  "an engine suits only the TensorRT version and the kind of GPU "
                                  "that built it, so export it again on this machine"));
    }
    execution.reset(engine->createExecutionContext());
    if (!execution) {
        fail_with_log("TensorRT cannot make the engine ready to run", "free some GPU memory");
    }

    std::vector<const char *> input_names, output_names;
    for (int32_t index = 0; index < engine->getNbIOTensors(); index++) {
        const char *name = engine->getIOTensorName(index);
        bool is_input = engine->getTensorIOMode(name) == TensorIOMode::kINPUT;
        (is_input ? input_names : output_names).push_back(name);
    }
    for (const char *name : input_names) {
        set_batch_size(name, batch_size);
        inputs.push_back(describe(name));
    }
    for (const char *name : output_names) {
        outputs.push_back(describe(name));
    }
    if (outline) {
        match_graph(inputs, outline->inputs);
        match_graph(outputs, outline->outputs);
    }
}

void Engine::set_batch_size(const char *input, size_t batch_size) {
    Dims dims = engine->getTensorShape(input);
    if (!is_open(dims)) {
        return;
    }
    Dims least = engine->getProfileShape(input, 0, OptProfileSelector::kMIN);
    Dims most = engine->getProfileShape(input, 0, OptProfileSelector::kMAX);
    int free_axes = 0;
    for (int32_t axis = 0; axis < dims.nbDims; axis++) {
        dims.d[axis] = least.d[axis];
        if (least.d[axis] == most.d[axis]) {
            continue;
        }
        if (++free_axes > 1) {
            fail(std::string("input '") + input + "' leaves more than its batch size open; " +
                 "build the engine with its other axes fixed");
        }
        if (batch_size < size_t(least.d[axis]) || batch_size > size_t(most.d[axis])) {
            fail("the engine takes batches of " + std::to_string(least.d[axis]) + " to " +
                 std::to_string(most.d[axis]) + ", not " + std::to_string(batch_size) +
                 "; use one of those sizes, or export it with another largest batch size");
        }
        dims.d[axis] = static_cast<int32_t>(batch_size);
    }
    if (!execution->setInputShape(input, dims)) {
        fail_with_log(std::string("TensorRT refuses the shape of input '") + input + "'",
                      "use another batch size");
    }
}

Tensor Engine::describe(const char *name) const {
    auto [data_type, element_bytes] = element_of(engine->getTensorDataType(name), name);
    Tensor tensor{name, {}, data_type, element_bytes, name};
    if (engine->getTensorFormat(name) != TensorFormat::kLINEAR ||
        engine->getTensorLocation(name) != TensorLocation::kDEVICE) {
        fail("tensor '" + tensor.name + "' is not a plain row-major tensor on the GPU; build the " +
             "engine with linear formats, and with no shape among its inputs and outputs");
    }
    Dims dims = execution->getTensorShape(name);
    if (is_open(dims)) {
        fail_with_log("the shape of '" + tensor.name + "' is not known before a run",
                      "export the policy with outputs of a fixed shape");
    }
    for (int32_t axis = 0; axis < dims.nbDims; axis++) {
        tensor.shape.push_back(dims.d[axis]);
        tensor.size_bytes *= dims.d[axis];
    }
    return tensor;
}

} // namespace rldb
