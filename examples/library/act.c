#include <err.h>
#include <rldb.h>
#include <stdio.h>
int main(int argc, char **argv) { /* act MODEL [BACKEND] <observations.txt */
    rldb_policy *policy;
    char *error = rldb_policy_open(argv[1], &(rldb_option){"backend", argv[argc - 1]}, argc > 2, &policy);
    size_t n = rldb_policy_observation_size(policy), m = rldb_policy_action_size(policy), seen = 0;
    if (error || n == 0) errx(1, "%s", error ? error : "it needs rldb_policy_act_tensors");
    for (float observation[n], action[m]; scanf("%f", &observation[seen++ % n]) == 1;) {
        if (seen % n != 0) continue;
        if ((error = rldb_policy_act(policy, observation, n, action, m))) errx(1, "%s", error);
        for (size_t i = 0; i < m; i++) printf("%.9g%c", action[i], i + 1 < m ? ' ' : '\n');
    }
    rldb_policy_close(policy);
}
