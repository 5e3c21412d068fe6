// Running an engine on one stream. Nothing here builds one.
#pragma once

#include "device.h"
#include "layer_times.h"
#include "options.h"
#include "staging.h"

namespace rldb {

class Session {
public:
    // It runs the engine once on zeros, so that a model that loads also runs.
    Session(std::unique_ptr<Engine> engine, const Gpu &gpu, const Options &options, bool profiles);
    ~Session();

    const std::vector<Tensor> &tensors(int32_t side) const {
        return side == RLDB_INPUT ? engine->inputs : engine->outputs;
    }

    void bind(const rldb_buffer *inputs, size_t input_count, const rldb_buffer *outputs,
              size_t output_count);
    void run();

    Settings settings() const;
    void split_time(rldb_phase_time_fn report, void *context) const;
    void profile(rldb_operator_time_fn report, void *context) const;

private:
    void enqueue();
    void run_on_gpu();
    void capture(bool is_required);
    uint64_t ns_between(const Event &first, const Event &second) const;

    Gpu gpu;
    bool is_mapped, is_bound = false, has_run = false;
    uint64_t host_copy_ns = 0;
    // They are released from the last to the first, and each needs those before it.
    std::unique_ptr<LayerTimes> layer_times;
    Stream stream;
    Event began, uploaded, computed, downloaded;
    std::unique_ptr<Engine> engine;
    Staging inputs, outputs;
    GraphExec graph;
};

} // namespace rldb
