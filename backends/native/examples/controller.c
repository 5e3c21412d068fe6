/* Runs a policy on observations from standard input, and prints an action for each.
 *
 *     cc controller.c -I backends/abi/include -L target/release -lrldb_native -o controller
 *     echo 0.1 0.2 0.3 | LD_LIBRARY_PATH=target/release ./controller policy.onnx
 *
 * The policy's first input is the observation, and its first output the action. Each further
 * input is recurrent state, which the output in the same position feeds.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rldb_backend.h"

enum { MAX_TENSORS = 8 };

static void require(int holds, const char *problem) {
    if (!holds) {
        fprintf(stderr, "%s\n", problem);
        exit(2);
    }
}

static void check(const char *error) { require(error == NULL, error); }

/* Gives each tensor of one side zeroed memory, which is also the state of a new episode. */
static size_t allocate(const rldb_model *model, int32_t side, rldb_buffer *buffers) {
    size_t count = rldb_get_backend()->tensor_count(model, side);
    require(count >= 1 && count <= MAX_TENSORS, "this example takes 1 to 8 tensors a side");
    for (size_t i = 0; i < count; i++) {
        rldb_tensor_info info;
        check(rldb_get_backend()->tensor_info(model, side, i, &info));
        require(info.data_type == RLDB_FLOAT32, "this example takes only float32 tensors");
        size_t size = sizeof(float);
        for (size_t axis = 0; axis < info.rank; axis++) size *= info.shape[axis];
        buffers[i] = (rldb_buffer){calloc(1, size), size};
    }
    return count;
}

static int read_floats(rldb_buffer buffer) {
    for (size_t i = 0; i < buffer.size_bytes / sizeof(float); i++) {
        if (scanf("%f", (float *)buffer.data + i) != 1) return 0;
    }
    return 1;
}

int main(int argc, char **argv) {
    require(argc == 2, "usage: controller POLICY.onnx");
    const rldb_backend *backend = rldb_get_backend();
    require(backend->abi_version == RLDB_ABI_VERSION, "the library does not match the header");

    rldb_load_request request = {
        .struct_size = sizeof request, .location = argv[1], .batch_size = 1, .threads = 1};
    rldb_model *model;
    check(backend->load(&request, &model));

    rldb_buffer inputs[MAX_TENSORS], outputs[MAX_TENSORS];
    size_t input_count = allocate(model, RLDB_INPUT, inputs);
    size_t output_count = allocate(model, RLDB_OUTPUT, outputs);
    for (size_t i = 1; i < input_count; i++) {
        require(i < output_count && inputs[i].size_bytes == outputs[i].size_bytes,
                "each state input needs an output of its size in the same position");
    }
    check(backend->bind(model, inputs, input_count, outputs, output_count));

    while (read_floats(inputs[0])) {
        check(backend->run(model));
        for (size_t i = 1; i < input_count; i++) {
            memcpy(inputs[i].data, outputs[i].data, inputs[i].size_bytes);
        }
        for (size_t i = 0; i < outputs[0].size_bytes / sizeof(float); i++) {
            printf("%.9g ", ((float *)outputs[0].data)[i]);
        }
        putchar('\n');
    }

    backend->unload(model);
    for (size_t i = 0; i < input_count; i++) free(inputs[i].data);
    for (size_t i = 0; i < output_count; i++) free(outputs[i].data);
    return 0;
}
