#pragma once

#include "common/plans/reducing.h"
#include "cuda/runtime/device.h"

namespace tenon::detail::cuda {

/// The reduction engine. See Reducing.
class Reducer {
 public:
  Reducer(const Reducing& job, const Device& device, Arena& arena);

  void run(const void* src, const void* addend, void* dst) const;

 private:
  Reducing job_;
  const CudaDevice& gpu_;
  void* partials_ = nullptr;
};

}  // namespace tenon::detail::cuda
