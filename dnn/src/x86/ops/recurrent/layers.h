#pragma once

#include "common/ops/recurrent/large_products.h"
#include "x86/ops/recurrent/bundles.h"
#include "x86/ops/recurrent/step_loop.h"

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
  ProductSetting of_large;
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
    // The runs are short, so the usual dtypes are worth having inline.
    if (W* const direct = to.as<W>()) return copy(values, direct);
    if constexpr (std::is_same_v<W, float>) {
      if (bfloat16* const direct = to.as<bfloat16>()) return copy(values, direct);
    }
    store_run(values, count, to, /*stream=*/false);
  }

  template <class T>
  HWY_INLINE void copy(const W* from, T* to) const {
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

/// How far the next patch is from this one, in a buffer of W that has a row for each position.
template <class W>
int64_t bytes_ahead(const StepPatch<W>& patch, const Timeline& timeline, int64_t pitch) {
  const int64_t times = timeline.time_of(patch.direction, patch.next_step) -
                        timeline.time_of(patch.direction, patch.step);
  return (times * timeline.batch * pitch + patch.next_unit - patch.units.begin) *
         int64_t{sizeof(W)};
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
        source_(problem, device, arena, methods.of_large),
        loop_(methods.of_steps, StepLoop<W>::Order::forwards, timeline_,
              problem.in.weight_hh.permute({0, 2, 1}), device, arena),
        carries_(timeline_, arena),
        dst_(problem.out.dst),
        saved_(data_of<W>(problem.out.saved)) {}

  void run() const {
    loop_.prepare();
    source_.run([&](const SourceTerms& terms) {
      loop_.run(terms.steps, [&](const StepPatch<W>& patch) { run_patch(patch, terms); });
    });
  }

 private:
  HWY_NOINLINE void run_patch(const StepPatch<W>& patch, const SourceTerms& terms) const {
    const int64_t direction = patch.direction, step = patch.step;
    const Matrix next = loop_.next_left(patch);
    const int64_t ahead = bytes_ahead(patch, timeline_, terms.pitch);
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
                  carries_.of(patch, row), saved, ahead);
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
                                          W* carry, W* saved, int64_t ahead) const {
    const int64_t hidden = timeline_.hidden, pitch = patch.group_pitch;
    const W* const bias_ih =
        source_.biases().template as<W>() + patch.direction * problem_.terms() + patch.units.begin;
    const W* const bias_hh = bias_ih + timeline_.directions * problem_.terms();
    for_bundles<W>(patch.units.size(), [=]<class V>(V /*tag*/, auto at) {
      Gates<V> x{}, h{};
#pragma GCC unroll 4
      for (int g = 0; g < Cell::kGates; ++g) {
        V::fetch(of_src + g * hidden, at, ahead);
        x[g] = V::from(of_src + g * hidden, at) + V::from(bias_ih + g * hidden, at);
        h[g] = V::from(sums + g * pitch, at) + V::from(bias_hh + g * hidden, at);
      }
      const CellOutputs<V> next = Cell::step(x, h, V::from(carry, at));
      next.hidden.put(sums, at);
      next.carry.put(carry, at);
      if (saved == nullptr) return;
#pragma GCC unroll 2
      for (int i = Cell::kGates; i < kSavedPerUnit; ++i) V::fetch(saved + i * hidden, at, ahead);
#pragma GCC unroll 8
      for (int i = 0; i < kSavedPerUnit; ++i) next.saved[i].put(saved + i * hidden, at);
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
        grad_dst_(problem.in.grad_dst) {}

  void run() const {
    loop_.prepare();
    gradients_.run([&](const StepGradients& out) {
      loop_.run(out.steps, [&](const StepPatch<W>& patch) { run_patch(patch, out); });
    });
  }

 private:
  using Buffer = std::array<W, StepProduct<W>::kMostColumns>;

  /// The results of the cells of one row.
  struct alignas(kLine) Results {
    Gates<Buffer> of_src_terms, of_hidden_terms;
    Buffer hidden_before;
  };

  HWY_NOINLINE void run_patch(const StepPatch<W>& patch, const StepGradients& out) const {
    Results results;
    for (int64_t row = patch.rows.begin; row < patch.rows.end; ++row) {
      const Interval steps = timeline_.steps_of(patch.direction, row);
      const UnitRun<W> run{row, patch.units.size()};
      W* const of_hidden = patch.sums.row(row - patch.rows.begin);
      if (patch.step == steps.end - 1) start(patch, run, of_hidden);
      if (patch.step == steps.begin - 1) finish(patch, run, of_hidden);
      if (patch.step < 0) continue;
      const bool is_taken = steps.contains(patch.step);
      is_taken ? run_cells(patch, row, of_hidden, results) : clear(run, results);
      if (is_taken && patch.step == steps.begin)
        run.read(state_of(problem_.in.initial_h, patch), results.hidden_before.data());
      write(patch, run, results, is_taken, out);
    }
  }

  HWY_FLATTEN HWY_NOINLINE void run_cells(const StepPatch<W>& patch, int64_t row,
                                          const W* of_hidden, Results& results) const {
    const int64_t hidden = timeline_.hidden, direction = patch.direction;
    const W* const all_saved = problem_.in.saved.template as<W>() + patch.units.begin;
    const W* const saved = all_saved + timeline_.saved_offset(direction, patch.step, row);
    const W* const earlier =
        all_saved + timeline_.saved_offset(direction, std::max<int64_t>(patch.step - 1, 0), row);
    const ConstMatrix grad_dst = grad_dst_[timeline_.time_of(direction, patch.step)];
    const W* const of_dst =
        view_run(row_of(grad_dst.from(0, direction * hidden + patch.units.begin), row),
                 patch.units.size(), results.hidden_before.data());
    W* const of_carry = carries_.of(patch, row);
    const int64_t ahead = bytes_ahead(patch, timeline_, kSavedPerUnit * hidden);
    for_bundles<W>(patch.units.size(), [=, &results]<class V>(V /*tag*/, auto at) {
      Saved<V> now, before;
#pragma GCC unroll 8
      for (int i = 0; i < kSavedPerUnit; ++i) {
        V::fetch(saved + i * hidden, at, ahead);
        now[i] = V::from(saved + i * hidden, at);
        before[i] = V::from(earlier + i * hidden, at);
      }
      // `hidden_before` may read the last gate of the step before.
      V::fetch(earlier + (Cell::kGates - 1) * hidden, at, ahead);
      const V total = V::from(of_dst, at) + V::from(of_hidden, at);
      Cell::hidden_before(now, before).put(results.hidden_before.data(), at);
      const CellGradients<V> of = Cell::gradients(now, total, V::from(of_carry, at));
#pragma GCC unroll 4
      for (int g = 0; g < Cell::kGates; ++g) {
        if (!Cell::kAddsTerms) of.of_src_terms[g].put(results.of_src_terms[g].data(), at);
        of.of_hidden_terms[g].put(results.of_hidden_terms[g].data(), at);
      }
      of.of_carry.put(of_carry, at);
    });
  }

  static void clear(UnitRun<W> run, Results& results) {
    for (int g = 0; g < Cell::kGates; ++g) {
      run.clear(results.of_src_terms[g].data());
      run.clear(results.of_hidden_terms[g].data());
    }
    run.clear(results.hidden_before.data());
  }

  HWY_INLINE void write(const StepPatch<W>& patch, UnitRun<W> run, const Results& results,
                        bool is_taken, const StepGradients& out) const {
    const int64_t first_row = out.place_of(timeline_, patch.direction, patch.step, 0);
    const Matrix next = loop_.next_left(patch);
    for (int g = 0; g < Cell::kGates; ++g) {
      const int64_t column = g * timeline_.hidden + patch.units.begin;
      run.write(results.of_hidden_terms[g].data(), next.from(0, g * timeline_.hidden));
      run.write(results.of_hidden_terms[g].data(), out.of_hidden_terms.from(first_row, column));
      if (!Cell::kAddsTerms)
        run.write(results.of_src_terms[g].data(), out.of_src_terms.from(first_row, column));
    }
    run.write(results.hidden_before.data(), out.hidden_before.from(first_row, patch.units.begin));
    if (patch.units.begin == 0) out.is_taken[first_row + run.row] = is_taken;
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

  const RecurrenceBackward& problem_;
  const Timeline& timeline_;
  GradientProducts gradients_;
  StepLoop<W> loop_;
  Carries<W> carries_;
  ConstMatrixStack grad_dst_;
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
