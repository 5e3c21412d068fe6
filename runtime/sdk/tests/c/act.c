/* act MODEL [KEY=VALUE]...
 * A row is 1 at an episode's start or else 0, the observation, and a flag for each of the mask's. */
#include "loop.h"

int main(int count, char **arguments) {
    rldb_policy *policy;
    float action[64] = {0};
    uint8_t mask[64];
    rldb_tensor tensors[8];
    for (int at = 2; at < count; at++) take_option(arguments[at]);
    check(rldb_policy_open(arguments[1], options, option_count, &policy));
    size_t inputs = rldb_policy_input_count(policy), flags = rldb_policy_mask_size(policy);
    size_t actions = rldb_policy_action_size(policy), size = rldb_policy_observation_size(policy);

    begin_loop(policy);
    for (const float *row = rows; row < rows + row_values;) {
        if (*row++) check(rldb_policy_reset(policy));
        const float *observation = row;
        for (size_t at = 0; at < inputs; at++) {
            rldb_tensor_info info;
            check(rldb_policy_input_info(policy, at, &info));
            tensors[at] = (rldb_tensor){info.name, RLDB_FLOAT32, row, 1};
            for (size_t axis = 0; axis < info.rank; axis++) tensors[at].count *= info.shape[axis];
            row += tensors[at].count;
        }
        for (size_t at = 0; at < flags; at++) mask[at] = (uint8_t)*row++;
        char *error;
        if (size == 0) {
            error = rldb_policy_act_tensors(policy, tensors, inputs, mask, flags, action, actions);
        } else if (memchr(mask, 0, flags)) {
            error = rldb_policy_act_masked(policy, observation, size, mask, flags, action, actions);
        } else {
            error = rldb_policy_act(policy, observation, size, action, actions);
        }
        note(error, action, actions);
    }
    end_loop();
    rldb_policy_close(policy);
    return 0;
}
