#pragma once

#include "x86/engines/sampler/row_tasks.h"
#include "x86/runtime/worker_scratch.h"
#include "x86/simd/simd.h"

// A Resampling that only copies. It works on bytes, so one loop serves all dtypes and keeps every
// bit. Large pixels move as whole vectors. Small ones move 16 bytes at a time, by a list of byte
// shuffles that is worked out once for all rows. Unless large pixels can go straight to their
// place, a piece of a row is put together in the cache, and copied out once for each row that
// repeats it.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

class NearestCopier {
 public:
  NearestCopier(const Resampling& plan, const Device& device, Arena& arena);

  void run(const ConstTensorND& src, const TensorND& dst) const;

 private:
  class Picker;

  /// Makes one task. `stream` is as for a Sink.
  void copy_band(Picker picker, AxisSpan columns, AxisSpan rows, const ConstTensorND& src,
                 uint8_t* dst, bool stream) const;

  const Device& device_;
  RowTasks tasks_;
  int64_t chunk_;
  int32_t* depths_;   // The source of each z.
  int32_t* heights_;  // And of each y.
  WorkerScratch<Picker> pickers_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
