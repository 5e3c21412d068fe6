#include "files.h"

#include "common.h"

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <unistd.h>

namespace rldb {
namespace {

// Twice what an ONNX file can hold.
constexpr uintmax_t MAX_FILE_BYTES = uintmax_t{4} << 30;

struct Close {
    void operator()(FILE *file) const { std::fclose(file); }
};
using File = std::unique_ptr<FILE, Close>;

} // namespace

std::string read_file(const std::string &path) {
    std::error_code error;
    // This also refuses a folder, a pipe or a device.
    uintmax_t size = std::filesystem::file_size(path, error);
    if (!error && size > MAX_FILE_BYTES) {
        fail(path + " is over 4 GB, which no policy's engine is; check the path");
    }
    std::string bytes(error ? 0 : size, '\0');
    File file(error ? nullptr : std::fopen(path.c_str(), "rbe"));
    if (!file || std::fread(bytes.data(), 1, bytes.size(), file.get()) != bytes.size()) {
        std::string cause = error ? error.message() : std::strerror(errno);
        fail("cannot read " + path + " (" + cause + "); check the path");
    }
    return bytes;
}

void write_file(const std::string &path, std::string_view bytes) {
    static std::atomic<unsigned> drafts;
    std::string draft =
        path + DRAFT_MARK + std::to_string(getpid()) + "-" + std::to_string(drafts++);
    File file(std::fopen(draft.c_str(), "wbxe"));
    if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
        std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0 ||
        std::rename(draft.c_str(), path.c_str()) != 0) {
        std::string cause = std::strerror(errno);
        if (file) {
            std::remove(draft.c_str());
        }
        fail("cannot write " + path + " (" + cause + "); choose a writable folder that has room");
    }
}

} // namespace rldb
