// From an ONNX graph to a serialised engine. Nothing here runs one.
#pragma once

#include "log.h"
#include "recipe.h"

namespace rldb {

std::string build_engine(std::string_view onnx, const Outline &outline, const Recipe &recipe,
                         Progress &progress);

} // namespace rldb
