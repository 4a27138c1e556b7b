#pragma once

#include <string>
#include <string_view>

#include "common/core/device.h"
#include "tenon/detail/fields.h"
#include "tenon/operator.h"

// Telling the user what ran, or why nothing can.

namespace tenon::detail {

/// Runs `work`, waiting for it unless a graph is being captured, and logs a line to stderr.
void run_logged(const Device& device, const Signature& signature, const std::string& param,
                std::string_view kernel, Fields<ConstTensorND> in, Fields<TensorND> out,
                FunctionRef<void()> work);

[[noreturn]] void throw_no_kernel(const Signature& signature, const Explanation& explanation);

[[noreturn]] void throw_unknown_kernel(const Signature& signature, std::string_view name,
                                       const std::vector<std::string_view>& known);

}  // namespace tenon::detail
