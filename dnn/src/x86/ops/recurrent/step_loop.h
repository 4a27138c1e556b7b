#pragma once

#include "x86/ops/recurrent/step_product.h"

// The loop over the steps of a recurrent layer, and how it is shared among threads.
//
// Directions and sequences do not depend on each other. A thread that has some to itself runs all
// their steps without ever waiting, but reads all of a direction's weights at each step. Threads
// can instead divide the hidden units, so that each keeps only its own parts of the weights in its
// cache. Then they must meet after every step. The loop estimates the time of each mixture of the
// two, and takes the best. No result depends on that choice.
//
// A thread goes through its parts forwards and backwards in turn. So if they do not all fit its
// cache, it starts each step with those that are still there.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

/// The sums of some hidden units of some sequences at one step, for their cells to take. They are
/// defined only in the rows that have a left factor, and the cells may overwrite them.
template <class W>
struct StepPatch {
  int64_t direction, step;
  Interval rows, units;
  Rows<W> sums;  ///< Its row 0 is for `rows.begin`.
  int64_t group_pitch;
  /// Where this thread's next patch of these rows starts. Its rows of a large tensor are short and
  /// far apart, so the cells should prefetch them.
  int64_t next_step, next_unit;
};

template <class W>
class StepLoop {
 public:
  /// A step's left factor comes from the step before, or in a gradient from the step after.
  enum class Order : uint8_t { forwards, backwards };
  using Cells = FunctionRef<void(const StepPatch<W>&)>;

  StepLoop(StepMethod method, Order order, const Timeline& timeline, const ConstTensorND& weights,
           const Device& device, Arena& arena);

  void prepare() const { product_.prepare(device_); }
  /// Calls `cells` on patches that cover each of the steps, in order.
  void run(Interval steps, Cells cells) const;

  /// Where the cells of a patch write the left factor of the step that follows.
  Matrix next_left(const StepPatch<W>& patch) const {
    return product_.left(patch.direction, patch.step + 1).from(0, patch.units.begin);
  }

 private:
  /// Into how many shares the rows and the parts of a direction are cut. A task has one of each.
  struct Split {
    int64_t of_rows = 1, of_parts = 1;
  };

  double cycles_of(Split split) const;
  Split best_split() const;
  void run_task(Split split, int64_t task, int64_t step, int worker, Cells cells) const;

  const Timeline& timeline_;
  const Device& device_;
  Order order_;
  StepProduct<W> product_;
  int64_t patch_rows_;
  Rows<W> sums_;  // `patch_rows_` rows for each worker.
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
