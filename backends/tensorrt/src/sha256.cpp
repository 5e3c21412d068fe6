#include "sha256.h"

#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>

namespace rldb {
namespace {

using State = std::array<uint32_t, 8>;

// The standard defines them as the fractions of the roots of the first primes.
struct Constants {
    State initial;
    std::array<uint32_t, 64> rounds;

    Constants() {
        auto fraction = [](double root) { return uint32_t((root - std::floor(root)) * 0x1p32); };
        for (size_t number = 2, found = 0; found < rounds.size(); number++) {
            size_t divisor = 2;
            while (number % divisor != 0) {
                divisor++;
            }
            if (divisor == number) {
                if (found < initial.size()) {
                    initial[found] = fraction(std::sqrt(number));
                }
                rounds[found++] = fraction(std::cbrt(number));
            }
        }
    }
};

uint32_t rotate(uint32_t word, int bits) {
    return word >> bits | word << (32 - bits);
}

void absorb(State &state, std::string_view blocks, const Constants &constants) {
    for (; !blocks.empty(); blocks.remove_prefix(64)) {
        uint32_t words[64] = {};
        for (size_t at = 0; at < 64; at++) {
            words[at / 4] = words[at / 4] << 8 | static_cast<uint8_t>(blocks[at]);
        }
        for (size_t at = 16; at < 64; at++) {
            uint32_t far = words[at - 15], near = words[at - 2];
            words[at] = words[at - 16] + (rotate(far, 7) ^ rotate(far, 18) ^ far >> 3) +
                        words[at - 7] + (rotate(near, 17) ^ rotate(near, 19) ^ near >> 10);
        }
        State work = state;
        for (size_t round = 0; round < 64; round++) {
            auto [a, b, c, d, e, f, g, h] = work;
            uint32_t first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) +
                             ((e & f) ^ (~e & g)) + constants.rounds[round] + words[round];
            uint32_t second =
                (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
            work = {first + second, a, b, c, d + first, e, f, g};
        }
        for (size_t at = 0; at < state.size(); at++) {
            state[at] += work[at];
        }
    }
}

} // namespace

std::string sha256(std::string_view bytes) {
    static const Constants constants;
    State state = constants.initial;
    size_t whole = bytes.size() / 64 * 64;
    absorb(state, bytes.substr(0, whole), constants);

    std::string tail = std::string(bytes.substr(whole)) + '\x80';
    tail.resize(tail.size() <= 56 ? 56 : 120);
    for (int shift = 56; shift >= 0; shift -= 8) {
        tail += static_cast<char>(uint64_t{bytes.size()} * 8 >> shift);
    }
    absorb(state, tail, constants);

    char digits[65];
    for (size_t at = 0; at < state.size(); at++) {
        std::snprintf(digits + at * 8, 9, "%08x", state[at]);
    }
    return digits;
}

} // namespace rldb
