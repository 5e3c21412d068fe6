#include "cache.h"

#include "common.h"
#include "files.h"
#include "sha256.h"

#include <algorithm>
#include <filesystem>
#include <tuple>

namespace rldb {
namespace {

namespace fs = std::filesystem;
using FileClock = fs::file_time_type::clock;

constexpr std::string_view CACHED_SUFFIX = ".cached";
constexpr size_t HASH_DIGITS = 64;
// No write takes this long, so the process that began such a draft was killed.
constexpr std::chrono::hours ABANDONED_AFTER(1);

std::string path_in_cache(const std::string &folder, const std::string &key) {
    return folder + "/" + sha256(key).append(CACHED_SUFFIX);
}

std::string checksum_line(std::string_view engine) {
    return "engine_sha256=" + sha256(engine) + "\n";
}

// The user may keep other files in the folder, so only those named as ours are touched.
void make_room(const std::string &folder, const fs::path &replaced, uintmax_t bytes_to_keep) {
    std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> engines;
    // Another process may be doing the same, and what cannot be removed only takes room.
    std::error_code listing, ignored;
    for (fs::directory_iterator file(folder, listing), end; file != end; file.increment(listing)) {
        std::string name = file->path().filename();
        if (name.find_first_not_of("0123456789abcdef") != HASH_DIGITS ||
            name.compare(HASH_DIGITS, CACHED_SUFFIX.size(), CACHED_SUFFIX) != 0) {
            continue;
        }
        std::error_code no_time, no_size;
        fs::file_time_type used = file->last_write_time(no_time);
        uintmax_t size = file->file_size(no_size);
        if (no_time || no_size || name == replaced.filename()) {
            continue;
        }
        std::string rest = name.substr(HASH_DIGITS + CACHED_SUFFIX.size());
        if (rest.empty()) {
            engines.emplace_back(used, size, file->path());
        } else if (rest.rfind(DRAFT_MARK, 0) == 0 && used < FileClock::now() - ABANDONED_AFTER) {
            fs::remove(file->path(), ignored);
        }
    }
    std::sort(engines.rbegin(), engines.rend());
    uintmax_t total = 0;
    for (const auto &[used, size, path] : engines) {
        if ((total += size) > bytes_to_keep) {
            fs::remove(path, ignored);
        }
    }
}

} // namespace

std::string cache_entry(const std::string &key, std::string_view engine) {
    return (key + checksum_line(engine)).append(engine);
}

std::optional<std::string> engine_in_entry(const std::string &key, std::string entry) {
    size_t line_end = entry.find('\n', key.size());
    if (line_end == std::string::npos) {
        return {};
    }
    std::string_view engine = std::string_view(entry).substr(line_end + 1);
    if (entry.compare(0, line_end + 1, key + checksum_line(engine)) != 0) {
        return {};
    }
    return std::move(entry.erase(0, line_end + 1));
}

std::optional<std::string> read_cached(const std::string &folder, const std::string &key) {
    std::string path = path_in_cache(folder, key), entry;
    try {
        entry = read_file(path);
    } catch (const std::exception &) {
        return {};
    }
    std::error_code in_a_read_only_cache;
    fs::last_write_time(path, FileClock::now(), in_a_read_only_cache);
    return engine_in_entry(key, std::move(entry));
}

void write_cached(const std::string &folder, const std::string &key, std::string_view engine,
                  uintmax_t max_bytes) {
    std::string path = path_in_cache(folder, key), entry = cache_entry(key, engine);
    if (entry.size() > max_bytes) {
        fail("it is larger than the cache; raise cache_mb, or turn the cache off");
    }
    std::error_code shown_by_the_write;
    fs::create_directories(folder, shown_by_the_write);
    make_room(folder, path, max_bytes - entry.size());
    write_file(path, entry);
}

} // namespace rldb
