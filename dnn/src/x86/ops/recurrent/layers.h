#pragma once

#include "common/ops/recurrent/large_products.h"
#include "x86/engines/map/map.h"
#include "x86/ops/recurrent/step_loop.h"
#include "x86/simd/math.h"

// A recurrent layer and its gradient, for any cell, computed in W. large_products.h has the work
// that does not go step by step, and step_loop.h gives each step's sums a patch at a time. What is
// left for here is to run the cells of a patch, a row at a time, with a hidden unit in each lane.
//
// A sequence takes on its initial state at the step before its own first, and gives its final state
// at its own last. So no pass before or after the loop is needed, whatever the lengths are.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

#include "common/ops/recurrent/cells-inl.h"

/// How a kernel takes its products.
struct RecurrentMethods {
  StepMethod of_steps;
  ProductKernels of_large;
};

/// Some neighbouring hidden units of one sequence, as `count` numbers. Any tensor may be absent.
template <class W>
struct UnitRun {
  int64_t row, count;

  HWY_INLINE void read(const ConstMatrix& src, W* values) const {
    if (!src.array) return clear(values);
    load_run(row_of(src, row), count, values);
  }

  HWY_INLINE void write(const W* values, const Matrix& dst) const {
    if (!dst.array) return;
    const Run to = row_of(dst, row);
    W* const direct = to.as<W>();
    direct != nullptr ? copy(values, direct) : store_run(values, count, to, /*stream=*/false);
  }

  HWY_INLINE void copy(const W* from, W* to) const {
    for_lanes<W>(count, [=](auto at) { store(to, at, load(from, at)); });
  }

  HWY_INLINE void clear(W* values) const {
    for_lanes<W>(count, [=](auto at) { store(values, at, Lanes<W>{}); });
  }
};

/// A patch's columns in a tensor of [directions, batch, hidden], if there is one.
template <class W, class Tensor>
auto state_of(const Tensor& tensor, const StepPatch<W>& patch) {
  return BasicMatrixStack(tensor)[patch.direction].from(0, patch.units.begin);
}

/// The carry of each cell. The rows are whole cache lines, since other threads may have the next.
template <class W>
class Carries {
 public:
  Carries(const Timeline& timeline, Arena& arena)
      : batch_(timeline.batch),
        pitch_(room_for(timeline.hidden)),
        data_(arena.take<W>(timeline.directions * batch_, pitch_)) {}

  W* of(const StepPatch<W>& patch, int64_t row) const {
    return data_ + (patch.direction * batch_ + row) * pitch_ + patch.units.begin;
  }

 private:
  int64_t batch_, pitch_;
  W* data_;
};

template <class Cell, class W>
class RecurrentCells {
 public:
  RecurrentCells(const Recurrence& problem, const Device& device, Arena& arena,
                 RecurrentMethods methods)
      : problem_(problem),
        timeline_(problem.timeline),
        source_(problem, device, arena, methods.of_large, kStretchBytes),
        loop_(methods.of_steps, StepLoop<W>::Order::forwards, timeline_,
              problem.in.weight_hh.permute({0, 2, 1}), device, arena),
        carries_(timeline_, arena),
        dst_(problem.out.dst),
        saved_(data_of<W>(problem.out.saved)) {}

  void run() const {
    loop_.prepare();
    source_.run(map, [&](const SourceTerms& terms) {
      loop_.run(terms.steps, [&](const StepPatch<W>& patch) { run_patch(patch, terms); });
    });
  }

 private:
  /// The terms are then still in the last cache when the cells read them.
  static constexpr int64_t kStretchBytes = 4 << 20;

  HWY_NOINLINE void run_patch(const StepPatch<W>& patch, const SourceTerms& terms) const {
    const int64_t direction = patch.direction, step = patch.step;
    const Matrix next = loop_.next_left(patch);
    const Matrix dst = step < 0 ? Matrix{}
                                : dst_[timeline_.time_of(direction, step)].from(
                                      0, direction * timeline_.hidden + patch.units.begin);
    for (int64_t row = patch.rows.begin; row < patch.rows.end; ++row) {
      const Interval steps = timeline_.steps_of(direction, row);
      const UnitRun<W> run{row, patch.units.size()};
      W* const hidden = patch.sums.row(row - patch.rows.begin);
      W* const saved =
          saved_ == nullptr || step < 0
              ? nullptr
              : saved_ + timeline_.saved_offset(direction, step, row) + patch.units.begin;
      if (steps.contains(step)) {
        run_cells(patch, terms.of<W>(timeline_, direction, step, row) + patch.units.begin, hidden,
                  carries_.of(patch, row), saved);
      } else {
        run.clear(hidden);
        for (int i = 0; i < kSavedPerUnit && saved != nullptr; ++i)
          run.clear(saved + i * timeline_.hidden);
      }
      run.write(hidden, dst);
      if (step == steps.begin - 1) start(patch, run, hidden);
      if (step == steps.end - 1) finish(patch, run, hidden);
      run.write(hidden, next);
    }
  }

  /// Leaves the new hidden state in place of the first gate's sums.
  HWY_FLATTEN HWY_NOINLINE void run_cells(const StepPatch<W>& patch, const W* of_src, W* sums,
                                          W* carry, W* saved) const {
    const int64_t hidden = timeline_.hidden, pitch = patch.group_pitch;
    const W* const bias_ih =
        source_.biases().template as<W>() + patch.direction * problem_.terms() + patch.units.begin;
    const W* const bias_hh = bias_ih + timeline_.directions * problem_.terms();
    for_lanes<W>(patch.units.size(), [=](auto at) {
      Gates<Lanes<W>> x{}, h{};
#pragma GCC unroll 4
      for (int g = 0; g < Cell::kGates; ++g) {
        x[g] = load(of_src + g * hidden, at) + load(bias_ih + g * hidden, at);
        h[g] = load(sums + g * pitch, at) + load(bias_hh + g * hidden, at);
      }
      const CellOutputs<Lanes<W>> next = Cell::step(x, h, load(carry, at));
      store(sums, Whole{at.i}, next.hidden);
      store(carry, Whole{at.i}, next.carry);
      if (saved == nullptr) return;
#pragma GCC unroll 8
      for (int i = 0; i < kSavedPerUnit; ++i) store(saved + i * hidden, at, next.saved[i]);
    });
  }

  HWY_NOINLINE void start(const StepPatch<W>& patch, UnitRun<W> run, W* hidden) const {
    const InputsOf<Lstm>& in = problem_.in;
    run.read(state_of(in.initial_h, patch), hidden);
    run.read(state_of(Cell::kCarriesHidden ? in.initial_h : in.initial_c, patch),
             carries_.of(patch, run.row));
  }

  HWY_NOINLINE void finish(const StepPatch<W>& patch, UnitRun<W> run, const W* hidden) const {
    run.write(hidden, state_of(problem_.out.final_h, patch));
    if (!Cell::kCarriesHidden)
      run.write(carries_.of(patch, run.row), state_of(problem_.out.final_c, patch));
  }

  const Recurrence& problem_;
  const Timeline& timeline_;
  SourceProducts source_;
  StepLoop<W> loop_;
  Carries<W> carries_;
  MatrixStack dst_;
  W* saved_;
};

template <class Cell, class W>
class RecurrentCellGradients {
 public:
  RecurrentCellGradients(const RecurrenceBackward& problem, const Device& device, Arena& arena,
                         RecurrentMethods methods)
      : problem_(problem),
        timeline_(problem.timeline),
        gradients_(problem, device, arena, methods.of_large, Cell::kAddsTerms),
        loop_(methods.of_steps, StepLoop<W>::Order::backwards, timeline_, problem.in.weight_hh,
              device, arena),
        carries_(timeline_, arena),
        grad_dst_(problem.in.grad_dst),
        of_steps_(gradients_.of_steps()) {}

  void run() const {
    loop_.prepare();
    loop_.run(problem_.steps(), [&](const StepPatch<W>& patch) { run_patch(patch); });
    gradients_.run(map);
  }

 private:
  using Buffer = std::array<W, StepProduct<W>::kMostColumns>;

  /// The results of the cells of one row.
  struct alignas(kLine) Results {
    Gates<Buffer> of_src_terms, of_hidden_terms;
    Buffer hidden;
  };

  HWY_NOINLINE void run_patch(const StepPatch<W>& patch) const {
    Results results;
    for (int64_t row = patch.rows.begin; row < patch.rows.end; ++row) {
      const Interval steps = timeline_.steps_of(patch.direction, row);
      const UnitRun<W> run{row, patch.units.size()};
      W* const of_hidden = patch.sums.row(row - patch.rows.begin);
      if (patch.step == steps.end - 1) start(patch, run, of_hidden);
      if (patch.step == steps.begin - 1) finish(patch, run, of_hidden);
      if (patch.step < 0) continue;
      if (steps.contains(patch.step)) {
        run_cells(patch, row, of_hidden, results);
      } else {
        for (int g = 0; g < Cell::kGates; ++g) {
          run.clear(results.of_src_terms[g].data());
          run.clear(results.of_hidden_terms[g].data());
        }
      }
      write_terms(patch, run, results);
      write_hidden(patch, run, steps, results.hidden.data());
    }
  }

  HWY_FLATTEN HWY_NOINLINE void run_cells(const StepPatch<W>& patch, int64_t row,
                                          const W* of_hidden, Results& results) const {
    const int64_t hidden = timeline_.hidden;
    const W* const saved = problem_.in.saved.template as<W>() + patch.units.begin +
                           timeline_.saved_offset(patch.direction, patch.step, row);
    const W* const of_dst = view_run(row_of(at_step(grad_dst_, patch, patch.step), row),
                                     patch.units.size(), results.hidden.data());
    W* const of_carry = carries_.of(patch, row);
    for_lanes<W>(patch.units.size(), [=, &results](auto at) {
      Saved<Lanes<W>> kept;
#pragma GCC unroll 8
      for (int i = 0; i < kSavedPerUnit; ++i) kept[i] = load(saved + i * hidden, at);
      const CellGradients<Lanes<W>> of =
          Cell::gradients(kept, load(of_dst, at) + load(of_hidden, at), load(of_carry, at));
      const Whole to{at.i};
#pragma GCC unroll 4
      for (int g = 0; g < Cell::kGates; ++g) {
        if (!Cell::kAddsTerms) store(results.of_src_terms[g].data(), to, of.of_src_terms[g]);
        store(results.of_hidden_terms[g].data(), to, of.of_hidden_terms[g]);
      }
      store(of_carry, to, of.of_carry);
      store(results.hidden.data(), to, of.hidden);
    });
  }

  HWY_INLINE void write_terms(const StepPatch<W>& patch, UnitRun<W> run,
                              const Results& results) const {
    const Matrix next = loop_.next_left(patch);
    const Matrix of_hidden = at_step(of_steps_.of_hidden_terms, patch, patch.step, Cell::kGates);
    const Matrix of_src = at_step(of_steps_.of_src_terms, patch, patch.step, Cell::kGates);
    for (int g = 0; g < Cell::kGates; ++g) {
      const int64_t column = g * timeline_.hidden;
      run.write(results.of_hidden_terms[g].data(), next.from(0, column));
      run.write(results.of_hidden_terms[g].data(), of_hidden.from(0, column));
      if (!Cell::kAddsTerms) run.write(results.of_src_terms[g].data(), of_src.from(0, column));
    }
  }

  /// A step's result is the state before the next. `hidden` then serves as a buffer.
  HWY_INLINE void write_hidden(const StepPatch<W>& patch, UnitRun<W> run, Interval steps,
                               W* hidden) const {
    const int64_t step = patch.step;
    const bool is_taken = steps.contains(step);
    if (is_taken && step + 1 < steps.end)
      run.write(hidden, at_step(of_steps_.hidden_before, patch, step + 1));
    if (!is_taken || step == steps.begin) {
      run.read(is_taken ? state_of(problem_.in.initial_h, patch) : ConstMatrix{}, hidden);
      run.write(hidden, at_step(of_steps_.hidden_before, patch, step));
    }
    if (of_steps_.is_taken != nullptr && patch.direction == 0 && patch.units.begin == 0)
      of_steps_.is_taken[timeline_.time_of(0, step) * timeline_.batch + run.row] = is_taken;
  }

  HWY_NOINLINE void start(const StepPatch<W>& patch, UnitRun<W> run, W* of_hidden) const {
    run.read(state_of(problem_.in.grad_final_h, patch), of_hidden);
    run.read(state_of(problem_.in.grad_final_c, patch), carries_.of(patch, run.row));
  }

  HWY_NOINLINE void finish(const StepPatch<W>& patch, UnitRun<W> run, W* of_hidden) const {
    const W* const of_carry = carries_.of(patch, run.row);
    if (Cell::kCarriesHidden) {
      for_lanes<W>(run.count, [=](auto at) {
        store(of_hidden, at, load(of_hidden, at) + load(of_carry, at));
      });
    }
    run.write(of_hidden, state_of(problem_.out.grad_initial_h, patch));
    run.write(of_carry, state_of(problem_.out.grad_initial_c, patch));
  }

  /// A patch's columns in a tensor of [time, batch, directions * groups * hidden].
  template <class Void>
  HWY_INLINE BasicMatrix<Void> at_step(const BasicMatrixStack<Void>& all, const StepPatch<W>& patch,
                                       int64_t step, int64_t groups = 1) const {
    return all[timeline_.time_of(patch.direction, step)].from(
        0, patch.direction * groups * timeline_.hidden + patch.units.begin);
  }

  const RecurrenceBackward& problem_;
  const Timeline& timeline_;
  GradientProducts gradients_;
  StepLoop<W> loop_;
  Carries<W> carries_;
  ConstMatrixStack grad_dst_;
  StepGradients of_steps_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
