#include "log.h"

#include <cstdio>
#include <mutex>

namespace rldb {
namespace {

constexpr size_t MAX_ERROR_BYTES = 1500;
constexpr std::chrono::milliseconds REPORT_INTERVAL(200);

thread_local Progress *progress_of_thread = nullptr;

class Logger : public nvinfer1::ILogger {
public:
    void log(Severity severity, const char *message) noexcept override {
        if (Progress *progress = Progress::current()) {
            progress->note(message);
        }
        if (severity <= Severity::kERROR) {
            std::lock_guard<std::mutex> hold(lock);
            size_t length = std::char_traits<char>::length(errors);
            std::snprintf(errors + length, sizeof errors - length, "%s%s", length ? " " : "",
                          message);
        }
    }

    std::string take_errors() {
        std::lock_guard<std::mutex> hold(lock);
        std::string taken = errors;
        errors[0] = '\0';
        return taken;
    }

private:
    std::mutex lock;
    char errors[MAX_ERROR_BYTES] = "";
};

Logger &own_logger() {
    static auto *only = new Logger;
    return *only;
}

} // namespace

nvinfer1::ILogger &logger() {
    return own_logger();
}

std::string with_log(const std::string &what, const std::string &remedy) {
    std::string errors = own_logger().take_errors();
    return what + (errors.empty() ? "" : " (" + errors + ")") + "; " + remedy;
}

Progress::Progress(const rldb_load_request &request, bool prints_log)
    : request(request), prints_log(prints_log) {
    own_logger().take_errors();
    progress_of_thread = this;
}

Progress::~Progress() {
    progress_of_thread = nullptr;
}

Progress *Progress::current() {
    return progress_of_thread;
}

void Progress::begin(const char *next_stage) {
    stage = next_stage, fraction = -1, began = Clock::now();
    report(true);
}

void Progress::advance(double next_fraction) {
    fraction = next_fraction;
    report(false);
}

void Progress::note(const char *logged) {
    if (prints_log) {
        std::fprintf(stderr, "tensorrt: %s\n", logged);
    }
    report(false);
}

void Progress::report(bool is_due) {
    Clock::time_point now = Clock::now();
    if (request.progress && (is_due || now - reported >= REPORT_INTERVAL)) {
        reported = now;
        char text[128];
        std::snprintf(text, sizeof text, "%s (%.0f s)", stage,
                      std::chrono::duration<double>(now - began).count());
        request.progress(request.progress_context, text, fraction);
    }
}

} // namespace rldb
