#pragma once

#include "x86/simd/math.h"

// The filters of interpolation on vectors.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

#include "common/math/interpolation-inl.h"

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
