#pragma once

#include <functional>
#include <string_view>

#include "differential/cases.h"

namespace tenon::test::differential {

/// Is told what a trial does, as it happens.
struct Observer {
  std::function<void(std::string_view kernel)> starting;
  std::function<void(std::string_view what)> failed;  ///< About the kernel that started last.
};

/// Runs a case on each x86 kernel that accepts it, and compares the results with the reference's.
/// The data, which follows from `seed`, is small integers. Every sum of their products is exact in
/// f32 whatever its order, so the comparison has no tolerance.
void run_trial(const Case& call, Isa isa, uint64_t seed, const Observer& observer);

}  // namespace tenon::test::differential
