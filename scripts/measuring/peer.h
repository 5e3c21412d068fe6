// The function table of a plugin that is compiled for one policy's shapes, so that
// `rldb benchmark` times it exactly as it times a backend.
//
// The compiler is given PEER_NAME, PEER_INPUT and PEER_OUTPUT. The file that includes this one
// defines `Peer`, which is made from the load request and has `run(input, output)`.
#include <cstdio>

#include "rldb_backend.h"

struct rldb_model {
    Peer peer;
    const float *input;
    float *output;
};

static const size_t input_shape[] = {PEER_INPUT}, output_shape[] = {PEER_OUTPUT};

static const rldb_tensor_info tensors[] = {
    {"observation", input_shape, sizeof input_shape / sizeof(size_t), RLDB_FLOAT32},
    {"action", output_shape, sizeof output_shape / sizeof(size_t), RLDB_FLOAT32},
};

const rldb_backend *rldb_get_backend(void) {
    static const rldb_backend table = {
        RLDB_ABI_VERSION, sizeof table, PEER_NAME, "onnx", "", "fp32", "",
        [](char *) {},
        [](char *version, size_t capacity) -> char * {
            std::snprintf(version, capacity, "%s", __VERSION__);
            return nullptr;
        },
        [](const rldb_load_request *request, rldb_model **model) -> char * {
            *model = new rldb_model{Peer(*request), nullptr, nullptr};
            return nullptr;
        },
        [](rldb_model *model) { delete model; },
        [](const rldb_model *, int32_t) -> size_t { return 1; },
        [](const rldb_model *, int32_t side, size_t, rldb_tensor_info *info) -> char * {
            *info = tensors[side];
            return nullptr;
        },
        [](rldb_model *model, const rldb_buffer *inputs, size_t, const rldb_buffer *outputs,
           size_t) -> char * {
            model->input = static_cast<const float *>(inputs->data);
            model->output = static_cast<float *>(outputs->data);
            return nullptr;
        },
        [](rldb_model *model) -> char * {
            model->peer.run(model->input, model->output);
            return nullptr;
        },
    };
    return &table;
}
