// Built engines on disk, each under the text that says all that it was built from.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rldb {

// A cached file is the key, a line with the engine's SHA-256, and the engine.
std::string cache_entry(const std::string &key, std::string_view engine);

// Nothing if the entry is damaged, or is for another key.
std::optional<std::string> engine_in_entry(const std::string &key, std::string entry);

// Nothing, too, if the file is absent or cannot be read.
std::optional<std::string> read_cached(const std::string &folder, const std::string &key);

// First removes the engines that were used longest ago, until this one fits within `max_bytes`.
void write_cached(const std::string &folder, const std::string &key, std::string_view engine,
                  uintmax_t max_bytes);

} // namespace rldb
