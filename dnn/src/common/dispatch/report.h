#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tenon/hook.h"

// Telling the user what ran, or why nothing can.

namespace tenon::detail {

/// As in "a, b, c".
std::string join(const std::vector<std::string_view>& names);

/// The hook behind TENON_VERBOSE. It logs a line to stderr for each call, and unless a graph is
/// being captured it waits for the device, so that the time is the call's own.
void log_call(const CallEvent& event);

}  // namespace tenon::detail
