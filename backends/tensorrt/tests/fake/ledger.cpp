// The fake's log, its resources, and the functions through which a test reads them.
#include "fake.h"

#include <cstdio>
#include <map>

namespace fake {
namespace {

struct Resource {
    std::string kind;
    size_t size;
};

auto &resources = *new std::map<const char *, Resource>;
auto &calls = *new std::string;
int depth, fallible_calls, violations, allocations_outside;

} // namespace

Call::Call(const char *name, long detail) {
    depth++;
    if (calls.size() < 1 << 16) {
        calls += name + (detail < 0 ? "" : ":" + std::to_string(detail)) + " ";
    }
}

Call::~Call() {
    depth--;
}

bool Call::fails() const {
    return ++fallible_calls == std::stoi(setting("FAKE_FAIL_AT", "0"));
}

void expect(bool holds, const char *rule) {
    if (!holds) {
        violations++;
        std::fprintf(stderr, "the fake's rule is broken: %s\n", rule);
    }
}

void unexpected(const char *function) {
    expect(false, function);
    std::abort();
}

void track(const void *resource, const char *kind, size_t size) {
    resources[static_cast<const char *>(resource)] = {kind, size};
}

void untrack(const void *resource, const char *kind) {
    auto found = resources.find(static_cast<const char *>(resource));
    expect(found != resources.end() && found->second.kind == kind, "release only what is held");
    expect(!has_pending_work(), "wait for the stream before releasing anything");
    resources.erase(static_cast<const char *>(resource));
}

int live(const char *kind) {
    int count = 0;
    for (const auto &[start, resource] : resources) {
        count += resource.kind == kind;
    }
    return count;
}

bool is_on_gpu(const void *bytes, size_t size) {
    auto *first = static_cast<const char *>(bytes);
    for (const auto &[start, resource] : resources) {
        if (first >= start && first + size <= start + resource.size) {
            return resource.kind == "device" || resource.kind == "mapped";
        }
    }
    return false;
}

} // namespace fake

// The plugin's allocations come here too, since it is linked against the fake first.
void *operator new(size_t size) {
    fake::allocations_outside += fake::depth == 0;
    void *memory = std::malloc(size ? size : 1);
    return memory ? memory : throw std::bad_alloc();
}

void operator delete(void *memory) noexcept {
    std::free(memory);
}

void operator delete(void *memory, size_t) noexcept {
    std::free(memory);
}

extern "C" {

const char *fake_calls() {
    return fake::calls.c_str();
}

int fake_fallible_calls() {
    return fake::fallible_calls;
}

int fake_live_resources() {
    return static_cast<int>(fake::resources.size());
}

int fake_violations() {
    return fake::violations;
}

int fake_allocations_outside() {
    return fake::allocations_outside;
}

void fake_forget() {
    fake::calls.clear();
    fake::fallible_calls = fake::allocations_outside = 0;
}
}
