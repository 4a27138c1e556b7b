#pragma once

#include "common/dispatch/arena.h"

namespace tenon::detail::x86 {

/// Room for one scratch struct for each worker. The struct is made from a plan and an Arena.
template <class Scratch>
class WorkerScratch {
 public:
  template <class Plan>
  WorkerScratch(const Plan& plan, int64_t workers, Arena& arena) {
    Arena one;
    if (workers > 0) static_cast<void>(Scratch(plan, one));
    bytes_ = static_cast<int64_t>(one.bytes_needed());
    all_ = arena.take<std::byte>(workers, bytes_);
  }

  template <class Plan>
  Scratch of(int worker, const Plan& plan) const {
    Arena own({all_ + worker * bytes_, static_cast<size_t>(bytes_)});
    return Scratch(plan, own);
  }

 private:
  int64_t bytes_;
  std::byte* all_;
};

}  // namespace tenon::detail::x86
