#include "harness.h"

#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <unistd.h>

// The sanitizers' interface, for which gcc has no header.
extern "C" {
size_t __sanitizer_get_allocated_size(const volatile void *);
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *));

// The leak check needs ptrace, which a container may forbid.
const char *__asan_default_options() {
    return "abort_on_error=1:detect_leaks=0:max_allocation_size_mb=256";
}

const char *__ubsan_default_options() {
    return "abort_on_error=1:print_stacktrace=1";
}
}

namespace fuzz {
namespace {

using namespace std::string_literals;

constexpr uint64_t USUAL_RUNS = 5000;
constexpr int64_t CAP_BYTES = 128 << 20;
// Inputs take microseconds, so only a hang lasts this long, however busy the machine.
constexpr unsigned PATIENCE_S = 20;

// Numbers at the edges of their types, as varints and as text.
const Texts EDGES = {
    "\0"s, "\x7f", "\x80",       "\xff\xff\xff\xff\x0f", std::string(9, '\xff') + "\x01",
    "0",   "-1",   "2147483647", "2147483648",           "99999999999999999999",
    "\n",  "é"};

char current_case[128];
int64_t held_bytes, peak_bytes;

void on_signal(int number) {
    const char *texts[] = {current_case, number == SIGALRM ? " hangs\n" : " failed\n"};
    for (const char *text : texts) {
        [[maybe_unused]] ssize_t written = write(STDERR_FILENO, text, std::strlen(text));
    }
    _exit(1);
}

void on_allocation(const volatile void *, size_t size) {
    peak_bytes = std::max(peak_bytes, held_bytes += size);
    require(held_bytes <= CAP_BYTES, "an input takes at most 128 MB");
}

void on_release(const volatile void *memory) {
    held_bytes -= __sanitizer_get_allocated_size(memory);
}

void watch() {
    std::signal(SIGABRT, on_signal);
    std::signal(SIGALRM, on_signal);
    static int is_hooked = __sanitizer_install_malloc_and_free_hooks(on_allocation, on_release);
    require(is_hooked, "allocations are counted");
}

uint64_t setting(const char *name, uint64_t otherwise) {
    const char *text = std::getenv(name);
    return text ? std::stoull(text) : otherwise;
}

bool is_taken(const std::function<bool(Random &)> &try_one, uint64_t number) {
    Random random(number);
    try {
        return try_one(random);
    } catch (const std::runtime_error &refusal) {
        require(*refusal.what(), "a refusal says why");
        return false;
    }
}

} // namespace

std::string mutated(const Texts &seeds, const Texts &tokens, Random &random) {
    const std::string &seed = seeds[random() % seeds.size()];
    std::string bytes = seed;
    for (int changes = 1 + random() % 3; changes > 0 && !bytes.empty(); changes--) {
        size_t at = random() % bytes.size(), length = 1 + random() % 3, choice = random() % 18;
        if (choice == 0) {
            bytes.resize(at);
        } else if (choice < 4) {
            bytes[at] = char(random());
        } else if (choice < 10) {
            bytes[at] = char(bytes[at] + int(random() % 7) - 3);
        } else if (choice < 11) {
            bytes.erase(at, length);
        } else if (choice < 13) {
            bytes.insert(at, seed, random() % seed.size(), length * 13);
        } else {
            const Texts &words = choice < 15 ? EDGES : tokens;
            const std::string &word = words[random() % words.size()];
            // In place of as many bytes, it leaves the lengths around it true.
            bytes.replace(at, random() % 2 ? word.size() : length, word);
        }
    }
    return bytes;
}

void run(const char *name, const std::function<bool(Random &)> &try_one) {
    using Clock = std::chrono::steady_clock;
    watch();
    uint64_t first = setting("RLDB_FUZZ_CASE", 0), taken = 0;
    uint64_t runs = std::getenv("RLDB_FUZZ_CASE") ? 1 : setting("RLDB_FUZZ_RUNS", USUAL_RUNS);
    std::chrono::duration<double, std::milli> slowest{};
    peak_bytes = 0;
    for (uint64_t number = first; number < first + runs; number++) {
        std::snprintf(current_case, sizeof current_case, "\"%s\" with RLDB_FUZZ_CASE=%" PRIu64,
                      name, number);
        held_bytes = 0;
        alarm(PATIENCE_S);
        Clock::time_point start = Clock::now();
        taken += is_taken(try_one, number);
        slowest = std::max<decltype(slowest)>(slowest, Clock::now() - start);
    }
    alarm(0);
    require(runs == 1 || (0 < taken && taken < runs), "some inputs are taken, and some refused");
    std::printf("\nfuzzed\t%s\t%" PRIu64 "\t%" PRIu64 " taken\t%.0f ms\t%" PRId64 " MB\n", name,
                runs, taken, slowest.count(), peak_bytes >> 20);
    std::fflush(stdout);
}

void require(bool holds, const char *promise) {
    if (!holds) {
        std::fprintf(stderr, "it is not true that %s\n", promise);
        std::abort();
    }
}

} // namespace fuzz
