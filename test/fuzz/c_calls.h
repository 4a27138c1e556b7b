#pragma once

#include <cstdint>
#include <span>

namespace tenon::test {

/// Reads any bytes as a call of any operator through the C API, and makes it on the naive backend.
/// Returns whether it ran. Throws CheckFailure if a function fails without a status and a message
/// of Tenon's own, or if the functions that plan a call disagree about it.
bool fuzz_c_call(std::span<const uint8_t> bytes);

}  // namespace tenon::test
