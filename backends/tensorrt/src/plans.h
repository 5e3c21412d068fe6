// The serialised engine of a graph, from the cache or else from the builder.
#pragma once

#include "log.h"
#include "recipe.h"

namespace rldb {

struct Plan {
    std::string bytes;
    bool is_from_cache = false;
    // How it was built, for the host.
    Settings settings;
};

class Plans {
public:
    // `target` names the TensorRT and the GPU. A `max_batch_size` of 0 is for a fixed batch.
    Plans(const rldb_load_request &request, const Options &options, const std::string &target,
          size_t max_batch_size, Progress &progress);

    Plan cached_or_built() const;

    // It replaces the cached one.
    Plan built() const;

    const Outline &outline() const { return graph_outline; }

private:
    Plan described(std::string bytes, bool is_from_cache) const;

    std::string_view onnx;
    Outline graph_outline;
    Recipe recipe;
    std::string cache_dir;
    uintmax_t cache_bytes;
    // All that the engine is built from.
    std::string key;
    Progress &progress;
};

} // namespace rldb
