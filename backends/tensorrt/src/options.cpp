#include "options.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

namespace rldb {
namespace {

struct Option {
    std::string key, value;

    [[noreturn]] void refuse(const std::string &expected) const {
        fail("the option " + key + " takes " + expected + ", not '" + value + "'");
    }

    int number(int least) const {
        int parsed = 0;
        const char *end = value.data() + value.size();
        auto [stop, error] = std::from_chars(value.data(), end, parsed);
        if (error != std::errc() || stop != end || parsed < least) {
            refuse("a whole number from " + std::to_string(least));
        }
        return parsed;
    }

    const std::string &among(std::initializer_list<const char *> choices,
                             const char *listed) const {
        if (std::find(choices.begin(), choices.end(), value) == choices.end()) {
            refuse(listed);
        }
        return value;
    }

    bool flag() const { return among({"0", "1"}, "0 or 1") == "1"; }
};

std::string default_cache_dir() {
    const char *cache = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
    if (cache && *cache == '/') {
        return std::string(cache) + "/rldb/engines";
    }
    return home && *home ? std::string(home) + "/.cache/rldb/engines" : "";
}

void apply(const Option &option, Options &options) {
    if (option.key == "precision") {
        options.precision = option.among({"fp32", "fp16", "int8"}, "fp32, fp16 or int8");
    } else if (option.key == "workspace_mb") {
        options.workspace_mb = option.number(1);
    } else if (option.key == "gpu_index") {
        options.gpu_index = option.number(0);
    } else if (option.key == "dla_core") {
        options.dla_core = option.number(0);
    } else if (option.key == "gpu_fallback") {
        options.gpu_fallback = option.flag();
    } else if (option.key == "cache_dir") {
        options.cache_dir = option.value == "none" ? "" : option.value;
    } else if (option.key == "cache_mb") {
        options.cache_mb = option.number(1);
    } else if (option.key == "cuda_graph") {
        options.cuda_graph = option.flag();
    } else if (option.key == "memory") {
        options.maps_memory = option.among({"mapped", "pinned"}, "mapped or pinned") == "mapped";
    } else if (option.key == "verbose") {
        options.verbose = option.flag();
    } else {
        fail("there is no option '" + option.key + "'; the options are " + OPTION_KEYS);
    }
}

} // namespace

Options read_options(const rldb_load_request &request) {
    Options options;
    options.cache_dir = default_cache_dir();
    for (size_t index = 0; index < request.option_count; index++) {
        apply({request.options[index].key, request.options[index].value}, options);
    }
    if (options.gpu_fallback && !options.dla_core) {
        fail("gpu_fallback is for layers that a DLA cannot run; add dla_core, or drop it");
    }
    return options;
}

} // namespace rldb
