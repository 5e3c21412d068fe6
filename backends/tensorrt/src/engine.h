// An engine on the GPU, with the shape of each tensor settled.
#pragma once

#include "outline.h"
#include "tensorrt.h"

#include <memory>
#include <optional>

namespace rldb {

struct Tensor {
    std::string name;
    std::vector<size_t> shape;
    int32_t data_type;
    size_t size_bytes;
    // Usually the same as its name in the graph.
    std::string name_in_engine;
};

// TensorRT does not take the bytes for an engine of this version and this GPU.
struct Unreadable : std::runtime_error {
    using std::runtime_error::runtime_error;
};

class Engine {
public:
    // With an outline, the tensors have its names and its order.
    Engine(std::string_view plan, std::optional<int> dla_core, size_t batch_size,
           const Outline *outline);

    nvinfer1::IExecutionContext &context() const { return *execution; }

    std::vector<Tensor> inputs, outputs;

private:
    void set_batch_size(const char *input, size_t batch_size);
    Tensor describe(const char *name) const;

    // Each must outlive the next.
    std::unique_ptr<nvinfer1::IRuntime> runtime;
    std::unique_ptr<nvinfer1::ICudaEngine> engine;
    std::unique_ptr<nvinfer1::IExecutionContext> execution;
};

} // namespace rldb
