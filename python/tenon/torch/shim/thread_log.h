#pragma once

#include <cstdint>
#include <string>

#include "policy.h"

// The routes of one thread, for `enable`. A log says which operators the thread wants routed, and
// counts all of its ATen calls, those without a route too. It watches them through PyTorch's
// RecordFunction callbacks, which change nothing about how a call is dispatched.
//
// A call counts if it reaches a kernel by itself. So `linear` does not count, and the `addmm` that
// it is made of does. The calls that a kernel makes do not count, although they may be routed. A
// composite operator that has a route, such as `lstm`, counts when that route takes it.

namespace tenon::shim {

/// Starts a log on this thread, and gives its number. Logs nest, and the latest that wants an
/// operator takes it.
int64_t open_log(const OperatorSet& operators);
void close_log(int64_t number);
/// The counts of an open log since the last call of this function. Each line has an operator, its
/// routed calls and its other calls, with tabs between them.
std::string take_logged_counts(int64_t number);

bool thread_wants(const RoutedOperator& op);
void note_routed_for_thread(const RoutedOperator& op);

}  // namespace tenon::shim
