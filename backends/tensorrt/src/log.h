// What TensorRT says: its errors are kept for the next message, and the rest is a sign of life.
#pragma once

#include "rldb_backend.h"
#include "tensorrt.h"

#include <chrono>

namespace rldb {

// One for the process, and never destroyed, since TensorRT may still log at exit.
nvinfer1::ILogger &logger();

// `what`, the errors that TensorRT has logged since the last call, and the remedy.
std::string with_log(const std::string &what, const std::string &remedy);

[[noreturn]] inline void fail_with_log(const std::string &what, const std::string &remedy) {
    fail(with_log(what, remedy));
}

// While it lives, whatever TensorRT logs on this thread tells the host that the work goes on.
class Progress {
public:
    Progress(const rldb_load_request &request, bool prints_log);
    Progress(const Progress &) = delete;
    ~Progress();

    void begin(const char *stage);
    void advance(double fraction);
    void note(const char *logged);

    // The one of this thread, if there is one.
    static Progress *current();

private:
    using Clock = std::chrono::steady_clock;

    void report(bool is_due);

    const rldb_load_request &request;
    bool prints_log;
    const char *stage = "starting";
    double fraction = -1;
    Clock::time_point began = Clock::now(), reported = began;
};

} // namespace rldb
