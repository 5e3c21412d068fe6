#include "plans.h"

#include "builder.h"
#include "files.h"
#include "sha256.h"

#include <filesystem>

namespace rldb {
namespace {

// Its number goes up when the plugin comes to build the same recipe differently.
constexpr const char *HEADING = "rldb engine cache 1\n";

std::string checksum_line(std::string_view engine) {
    return "engine_sha256=" + sha256(engine) + "\n";
}

} // namespace

Plans::Plans(const rldb_load_request &request, const Options &options, const std::string &target,
             size_t max_batch_size, Progress &progress)
    : onnx(reinterpret_cast<const char *>(request.graph), request.graph_size),
      graph_outline(read_outline(onnx)),
      recipe(make_recipe(options, graph_outline, request.batch_size, max_batch_size)),
      cache_dir(options.cache_dir), progress(progress) {
    key = HEADING + ("graph_sha256=" + sha256(onnx)) + "\ntarget=" + target + "\n";
    for (const auto &[name, value] : recipe.settings()) {
        key += name + "=" + value + "\n";
    }
}

std::string Plans::path() const {
    return cache_dir + "/" + sha256(key) + ".cached";
}

Plan Plans::cached_or_built() const {
    std::string stored;
    try {
        stored = cache_dir.empty() ? "" : read_file(path());
    } catch (const std::runtime_error &) {
        return built();
    }
    size_t line_end = stored.find('\n', key.size());
    if (line_end == std::string::npos) {
        return built();
    }
    std::string engine = stored.substr(line_end + 1);
    bool is_whole = stored.compare(0, line_end + 1, key + checksum_line(engine)) == 0;
    return is_whole ? described(std::move(engine), true) : built();
}

Plan Plans::built() const {
    Plan plan = described(build_engine(onnx, graph_outline, recipe, progress), false);
    if (cache_dir.empty()) {
        return plan;
    }
    try {
        std::error_code shown_by_the_write;
        std::filesystem::create_directories(cache_dir, shown_by_the_write);
        write_file(path(), key + checksum_line(plan.bytes) + plan.bytes);
    } catch (const std::runtime_error &error) {
        plan.settings.emplace_back("warning", std::string("the engine was not cached: ") +
                                                  error.what() + " with the option cache_dir");
    }
    return plan;
}

Plan Plans::described(std::string bytes, bool is_from_cache) const {
    Plan plan{std::move(bytes), is_from_cache, recipe.settings()};
    plan.settings.emplace_back("engine", is_from_cache ? "cached" : "built");
    if (graph_outline.has_fp64) {
        plan.settings.emplace_back("warning", "TensorRT computes the graph's FP64 part in FP32; "
                                              "check its actions with `rldb verify`");
    }
    return plan;
}

} // namespace rldb
