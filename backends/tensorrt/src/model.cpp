#include "model.h"

#include "files.h"

#include <filesystem>

namespace rldb {
namespace {

// Above any real batch, and within the 32 bits of TensorRT 8's shapes.
constexpr size_t MAX_BATCH_SIZE = 1 << 24;

std::unique_ptr<Engine> engine_of_graph(const rldb_load_request &request, const Options &options,
                                        const std::string &target, Progress &progress, Plan &plan) {
    Plans plans(request, options, target, 0, progress);
    auto load = [&] {
        progress.begin("loading the engine");
        return std::make_unique<Engine>(plan.bytes, options.dla_core, request.batch_size,
                                        &plans.outline());
    };
    plan = plans.cached_or_built();
    try {
        return load();
    } catch (const Unreadable &) {
        if (!plan.is_from_cache) {
            throw;
        }
    }
    plan = plans.built();
    return load();
}

std::unique_ptr<Engine> engine_of_file(const rldb_load_request &request, const Options &options,
                                       Progress &progress, Plan &plan) {
    if (std::filesystem::path(request.location).extension() == ".onnx") {
        fail("the host must pass an ONNX model as a graph whose shapes are fixed");
    }
    if (!options.precision.empty() || options.workspace_mb || options.gpu_fallback) {
        fail("the engine is built already, so precision, workspace_mb and gpu_fallback cannot "
             "change it; give them to `rldb export`");
    }
    progress.begin("loading the engine");
    plan = {read_file(request.location), false, {{"engine", "file"}}};
    if (options.dla_core) {
        plan.settings.emplace_back("dla_core", std::to_string(*options.dla_core));
    }
    return std::make_unique<Engine>(plan.bytes, options.dla_core, request.batch_size, nullptr);
}

} // namespace

std::unique_ptr<rldb_model> load_model(const rldb_load_request &request) {
    Options options = read_options(request);
    std::string version = tensorrt_version();
    Gpu gpu = select_gpu(options.gpu_index);
    Progress progress(request, options.verbose);
    auto model = std::make_unique<rldb_model>();
    std::unique_ptr<Engine> engine =
        request.graph
            ? engine_of_graph(request, options, version + " on " + gpu.kind, progress, model->plan)
            : engine_of_file(request, options, progress, model->plan);
    progress.begin("making a trial run");
    model->session = std::make_unique<Session>(std::move(engine), gpu, options,
                                               request.flags & RLDB_LOAD_PROFILE);
    return model;
}

Plan compile_plan(const rldb_load_request &request, size_t max_batch_size) {
    Options options = read_options(request);
    if (!request.graph) {
        fail("only an ONNX graph can be built into an engine");
    }
    if (max_batch_size > MAX_BATCH_SIZE ||
        (max_batch_size && request.batch_size > max_batch_size)) {
        fail("the largest batch size must lie between the batch size and " +
             std::to_string(MAX_BATCH_SIZE));
    }
    if (options.cuda_graph || options.maps_memory) {
        fail("cuda_graph and memory are no part of an engine; give them when you run it");
    }
    Settings origin{{"version", tensorrt_version()}};
    std::string target = origin[0].second;
    // TensorRT-RTX builds for every GPU that it supports, and finishes the engine where it runs.
    if (!RLDB_TRT_RTX || cuda_obstacle().empty()) {
        Gpu gpu = select_gpu(options.gpu_index);
        origin.emplace_back("gpu", gpu.name);
        target += " on " + gpu.kind;
    }
    Progress progress(request, options.verbose);
    Plan plan = Plans(request, options, target, max_batch_size, progress).cached_or_built();
    plan.settings.insert(plan.settings.end(), origin.begin(), origin.end());
    return plan;
}

} // namespace rldb
