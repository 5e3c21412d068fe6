// Reading and writing a file whole.
#pragma once

#include <string>
#include <string_view>

namespace rldb {

// In the name of a file that is being written, after the name that it will get.
inline constexpr const char *DRAFT_MARK = ".draft-";

std::string read_file(const std::string &path);

// A reader sees the old file or the new one, never a part, even after a loss of power.
void write_file(const std::string &path, std::string_view bytes);

} // namespace rldb
