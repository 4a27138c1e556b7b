#pragma once

#ifdef __SSE__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace tenon::detail {

/// Gives this thread IEEE arithmetic for a scope: round to nearest, denormals kept, no traps.
class DefaultFloatMode {
 public:
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

#ifdef __SSE__
  // Writing MXCSR stalls the pipeline, so the usual caller, who has changed nothing, only reads.
  DefaultFloatMode() {
    if (differs()) _mm_setcsr(kDefault);
  }
  ~DefaultFloatMode() {
    if (differs()) _mm_setcsr(saved_);
  }

 private:
  static constexpr unsigned kDefault = _MM_MASK_MASK;
  bool differs() const { return (saved_ & ~unsigned{_MM_EXCEPT_MASK}) != kDefault; }

  unsigned saved_ = _mm_getcsr();
#else
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

}  // namespace tenon::detail
