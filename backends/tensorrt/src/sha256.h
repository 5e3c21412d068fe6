// SHA-256, as in FIPS 180-4. A device need not have OpenSSL's headers.
#pragma once

#include <string>
#include <string_view>

namespace rldb {

// In hexadecimal.
std::string sha256(std::string_view bytes);

} // namespace rldb
