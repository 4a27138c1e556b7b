#pragma once

#include "common/plans/mapping.h"
#include "x86/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The elementwise engine.
void map(const Device& device, const Mapping& mapping);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
