// The key-value options of a request.
#pragma once

#include "common.h"
#include "rldb_backend.h"

#include <optional>

namespace rldb {

inline constexpr const char *OPTION_KEYS =
    "precision,workspace_mb,gpu_index,dla_core,gpu_fallback,cache_dir,cache_mb,cuda_graph,memory,"
    "verbose";

struct Options {
    // Empty for the graph's own.
    std::string precision;
    std::optional<int> workspace_mb;
    int gpu_index = 0;
    std::optional<int> dla_core;
    bool gpu_fallback = false;
    // Empty for no cache.
    std::string cache_dir;
    int cache_mb = 1024;
    // These two are chosen by what works if they are not given.
    std::optional<bool> cuda_graph;
    std::optional<bool> maps_memory;
    bool verbose = false;
};

Options read_options(const rldb_load_request &request);

} // namespace rldb
