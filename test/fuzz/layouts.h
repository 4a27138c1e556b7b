#pragma once

#include <cstdint>
#include <span>

namespace tenon::test {

/// Reads any bytes as layouts, views of them and calls on those. Throws CheckFailure if the
/// algebra or the validation disagrees with brute force.
void fuzz_layouts(std::span<const uint8_t> bytes);

}  // namespace tenon::test
