/* Gives the plugin that it is linked with the path of an export, whose batch axis is open. */
#include <stdio.h>

#include "rldb_backend.h"
/* The other order than in contract.c. */
#include "rldb.h"

int main(void) {
    const rldb_backend *backend = rldb_get_backend();
    rldb_load_request request = {.struct_size = sizeof request, .location = "pendulum.onnx"};
    rldb_model *model = NULL;
    rldb_tensor_info info;
    request.batch_size = 5;
    request.threads = 1;
    char *error = backend->load(&request, &model);
    if (error || (error = backend->tensor_info(model, RLDB_OUTPUT, 0, &info))) {
        fprintf(stderr, "%s\n", error);
        return 1;
    }
    printf("%s gives %zu actions\n", backend->name, info.shape[0]);
    backend->unload(model);
    return 0;
}
