// Seeded mutation fuzzing under the sanitizers, with the settings and the output of rldb-fuzz.
#pragma once

#include <functional>
#include <random>
#include <string>
#include <vector>

namespace fuzz {

using Random = std::mt19937_64;
using Texts = std::vector<std::string>;

// One to three changes to one of the seeds. `tokens` are the words of the format.
std::string mutated(const Texts &seeds, const Texts &tokens, Random &random);

// `try_one` makes an input, and says whether it was taken. Throwing `std::runtime_error` is a
// refusal. Any other exception, a hang or a runaway allocation ends the process, naming the input.
void run(const char *name, const std::function<bool(Random &)> &try_one);

// Ends the process in the same way.
void require(bool holds, const char *promise);

} // namespace fuzz
