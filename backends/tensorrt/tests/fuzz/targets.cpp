// The plugin's parsers under the fuzzer. The arguments are ONNX files to start from.
#include "cache.h"
#include "files.h"
#include "harness.h"
#include "recipe.h"

#include <algorithm>
#include <sstream>

namespace {

using namespace rldb;
using fuzz::Random;
using fuzz::require;
using fuzz::Texts;

void use(const Options &options, const Outline &outline, bool has_fp16_flag) {
    Recipe recipe = make_recipe(options, outline, 1, 8, has_fp16_flag);
    require(!recipe.settings().at(0).second.empty(), "a recipe has a precision");
}

void fuzz_outline(const Texts &graphs) {
    const Texts tokens = {"QuantizeLinear", "DequantizeLinear",
                          "Identity",       "to",
                          "value",          "\x0a",
                          "\x12",           "\x2a",
                          "\x3a",           "\x5a",
                          "\x62",           "\x10\x02",
                          "\x10\x0a"};
    for (const std::string &graph : graphs) {
        require(!read_outline(graph).nodes.empty(), "each seed is a graph");
    }
    fuzz::run("ONNX, in the TensorRT plugin", [&](Random &random) {
        std::string text = fuzz::mutated(graphs, tokens, random);
        // With no spare room behind it, a read one byte too far is seen.
        std::vector<char> exact(text.begin(), text.end());
        use({}, read_outline({exact.data(), exact.size()}), random() % 2);
        return true;
    });
}

// Keys and values take turns.
Options options_in(const std::string &text) {
    Texts words;
    std::istringstream stream(text);
    for (std::string word; std::getline(stream, word, ' ');) {
        words.push_back(word);
    }
    std::vector<rldb_option> pairs;
    for (size_t at = 0; at + 1 < words.size(); at += 2) {
        pairs.push_back({words[at].c_str(), words[at + 1].c_str()});
    }
    rldb_load_request request{};
    request.options = pairs.data(), request.option_count = pairs.size();
    return read_options(request);
}

void fuzz_options() {
    const Texts seeds = {"precision fp16 dla_core 1 gpu_fallback 1", "workspace_mb 2048",
                         "gpu_index 10 cache_mb 100000", "cache_dir none verbose 0",
                         "memory mapped cuda_graph 1"};
    const Texts tokens = {" ", "fp32", "int8", "pinned", "+", " dla_core 0 "};
    for (const std::string &seed : seeds) {
        use(options_in(seed), {}, true);
    }
    fuzz::run("TensorRT options", [&](Random &random) {
        Options options = options_in(fuzz::mutated(seeds, tokens, random));
        require(options.workspace_mb.value_or(1) > 0 && options.cache_mb > 0 &&
                    options.gpu_index >= 0 && options.dla_core.value_or(0) >= 0,
                "each number is in its range");
        use(options, {}, random() % 2);
        return true;
    });
}

void fuzz_cache() {
    const std::string key = "a heading\nprecision=fp32\n";
    const Texts engines = {"ftrt", std::string(56, '\n'), std::string(130, '\0')};
    const Texts tokens = {key, "engine_sha256=", "\n"};
    Texts entries;
    for (const std::string &engine : engines) {
        entries.push_back(cache_entry(key, engine));
    }
    fuzz::run("TensorRT engine cache", [&](Random &random) {
        if (random() % 4 == 0) {
            std::string engine = fuzz::mutated(engines, tokens, random);
            require(engine_in_entry(key, cache_entry(key, engine)) == engine,
                    "any engine comes back");
            return true;
        }
        std::string entry = fuzz::mutated(entries, tokens, random);
        bool is_intact = std::find(entries.begin(), entries.end(), entry) != entries.end();
        require(engine_in_entry(key, entry).has_value() == is_intact, "any damage is noticed");
        return is_intact;
    });
}

} // namespace

int main(int count, char **arguments) {
    Texts graphs;
    for (int at = 1; at < count; at++) {
        graphs.push_back(read_file(arguments[at]));
    }
    require(!graphs.empty(), "there are ONNX files to start from");
    fuzz_outline(graphs);
    fuzz_options();
    fuzz_cache();
}
