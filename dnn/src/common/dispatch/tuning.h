#pragma once

#include "common/core/device.h"
#include "tenon/detail/fields.h"
#include "tenon/operator.h"

namespace tenon::detail {

/// Times `run(kernel)` for each candidate that can run in the workspace, and names the fastest.
/// `in` and `out` have been checked.
std::string_view fastest_kernel(const Device& device, const Signature& signature,
                                Fields<ConstTensorND> in, Fields<TensorND> out,
                                const Explanation& explanation, size_t workspace_bytes,
                                FunctionRef<void(std::string_view kernel)> run);

}  // namespace tenon::detail
