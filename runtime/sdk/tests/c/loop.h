/* What the programs that play a control loop share. They read rows of floats from the file "rows",
 * and write a row of results for each to the file "results". */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rldb.h"

static float rows[1 << 16], results[1 << 16];
static size_t row_values, result_values, option_count;
static rldb_option options[16];
static int results_file, is_strict;

/* glibc's own allocator, behind one that ends the program once the loop has begun. */
extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
extern void *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);
static void allocating(void) {
    if (is_strict) _exit(3);
}
void *malloc(size_t size) { return allocating(), __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocating(), __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return allocating(), __libc_realloc(old, size); }
int posix_memalign(void **memory, size_t alignment, size_t size) {
    allocating();
    return (*memory = __libc_memalign(alignment, size)) == NULL;
}

static void check(char *error) {
    if (error) {
        fprintf(stderr, "kind %d: %s\n", (int)rldb_error_kind(error), error);
        exit(1);
    }
}

/* Whether the argument is KEY=VALUE. */
static int take_option(char *argument) {
    char *sign = strchr(argument, '=');
    if (!sign) return 0;
    *sign = 0;
    options[option_count++] = (rldb_option){argument, sign + 1};
    return 1;
}

/* On native, any allocation from here on ends the program, as does any system call but those two
 * with which it finishes. */
static void begin_loop(const rldb_policy *policy) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pwrite64, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    row_values = fread(rows, sizeof *rows, sizeof rows / sizeof *rows, fopen("rows", "rb"));
    results_file = open("results", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    printf("on %s\n", rldb_policy_backend(policy));
    fflush(stdout);
    if (strcmp(rldb_policy_backend(policy), "native") != 0) return;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) {
        perror("NOT TESTED: that the loop makes no system call; seccomp");
    }
    is_strict = 1;
}

/* A row of results is the error's kind, or 0, and then what the caller's buffer holds. */
static void note(char *error, const void *buffer, size_t floats) {
    results[result_values++] = (float)rldb_error_kind(error);
    rldb_free_error(error);
    memcpy(results + result_values, buffer, floats * sizeof(float));
    result_values += floats;
}

static void end_loop(void) {
    if (pwrite(results_file, results, result_values * sizeof *results, 0) < 0) _exit(4);
    if (is_strict) _exit(0);
}
