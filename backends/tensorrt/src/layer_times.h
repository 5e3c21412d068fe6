// The time that each of an engine's layers takes.
#pragma once

#include "rldb_backend.h"
#include "tensorrt.h"

#include <map>

namespace rldb {

class LayerTimes : public nvinfer1::IProfiler {
public:
    void reportLayerTime(const char *layer, float ms) noexcept override {
        try {
            total_ms[layer] += ms;
        } catch (const std::bad_alloc &) {
            is_whole = false;
        }
    }

    // The first run does not count.
    void end_run() {
        if (runs++ == 0) {
            total_ms.clear();
        }
    }

    void report(rldb_operator_time_fn report_one, void *context) const {
        if (runs < 2 || !is_whole) {
            fail(is_whole ? "a profile needs two runs or more" : "there is too little memory");
        }
        // TensorRT fuses nodes, so a layer is no one operator. Its name lists those in it.
        for (const auto &[layer, ms] : total_ms) {
            report_one(context, layer.c_str(), "layer", ms * 1e6 / double(runs - 1));
        }
    }

private:
    std::map<std::string, double> total_ms;
    size_t runs = 0;
    bool is_whole = true;
};

} // namespace rldb
