// What all the plugin's files share. It needs no TensorRT, so that the parsers can be fuzzed alone.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace rldb {

using Settings = std::vector<std::pair<std::string, std::string>>;

// The table's functions turn it into a message for the host.
[[noreturn]] inline void fail(const std::string &message) {
    throw std::runtime_error(message);
}

} // namespace rldb
