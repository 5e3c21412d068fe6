/* call MODEL RUNS: times each call of rldb_policy_act between two readings of the clock, as
 * `rldb benchmark` times a run, and prints the median in nanoseconds. */
#include <err.h>
#include <rldb.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROWS = 64 };

static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static int ascending(const void *left, const void *right) {
    return (*(const long long *)left > *(const long long *)right) -
           (*(const long long *)left < *(const long long *)right);
}

int main(int argc, char **argv) {
    if (argc != 3) errx(2, "usage: call MODEL RUNS");
    rldb_policy *policy;
    char *error = rldb_policy_open(argv[1], NULL, 0, &policy);
    if (error) errx(1, "%s", error);
    size_t n = rldb_policy_observation_size(policy), m = rldb_policy_action_size(policy);
    size_t runs = strtoul(argv[2], NULL, 10);
    float observations[ROWS][n], action[m];
    for (size_t at = 0; at < ROWS * n; at++) observations[at / n][at % n] = 2 * drand48() - 1;
    long long *times = calloc(runs, sizeof *times);
    if (!times) err(1, "calloc");
    for (size_t at = 0; at < runs; at++) {
        long long began = now_ns();
        error = rldb_policy_act(policy, observations[at % ROWS], n, action, m);
        times[at] = now_ns() - began;
        if (error) errx(1, "%s", error);
    }
    qsort(times, runs, sizeof *times, ascending);
    printf("%lld\n", times[runs / 2]);
}
