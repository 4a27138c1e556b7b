#include "common/ops/recurrent/large_products.h"
#include "cuda/device/divider.cuh"
#include "cuda/device/faults.cuh"
#include "cuda/engines/map/map.h"

// Lstm, Gru and their gradients. large_products.h has the work that does not go step by step.
//
// Each step is two launches, which serve both directions: a MatrixMul with weight_hh, and a kernel
// of cells. That has a thread for each hidden unit of each sequence, and neighbouring threads take
// neighbouring units. Only the cells read the lengths, so the host enqueues the same work whatever
// they are, and a graph can replay it.

namespace tenon::detail {
namespace cuda {
namespace {

/// The terms of a stretch then stay in an H100's second-level cache.
constexpr ProductSetting kRecurrentSetting{.map = map, .stretch_bytes = 16 << 20};

/// What the cells of one step share with the next.
struct StepState {
  Timeline timeline;
  Divider<uint64_t> by_hidden;
  MatrixStack left;  // The left factor of the next product.
  const void* sums;  // [directions, batch, columns]: the last product, in f32 or f64.
  void* carry;       // [directions, batch, hidden], in the same dtype.

  /// Calls `f(direction, row, unit)` for each of this thread's cells.
  template <class F>
  __device__ void for_each_cell(const F& f) const {
    const int64_t cells = timeline.directions * timeline.batch * timeline.hidden;
    for (int64_t cell = thread_in_grid(); cell < cells; cell += grid_threads()) {
      auto rest = static_cast<uint64_t>(cell);
      const auto unit = static_cast<int64_t>(by_hidden.split(rest));
      const int64_t direction = static_cast<int64_t>(rest) >= timeline.batch ? 1 : 0;
      f(direction, static_cast<int64_t>(rest) - direction * timeline.batch, unit);
    }
  }
};

/// The product that each step takes, with the memory of a StepState.
class SteppedProduct {
 public:
  /// `weights` is [directions, depth, columns].
  SteppedProduct(const RecurrentLayer& layer, const ConstTensorND& weights, const Device& device,
                 Arena& arena)
      : timeline_(layer.timeline), gpu_(gpu_of(device)), calls_(device) {
    const auto take = [&](int64_t width, DType dtype) {
      return arena.take({{timeline_.directions, timeline_.batch, width}, dtype});
    };
    left_ = take(weights.layout.shape()[1], layer.dtype);
    product_ = {{}, {left_, weights}, {take(weights.layout.shape()[2], wide_dtype(layer.dtype))}};
    carry_ = take(timeline_.hidden, wide_dtype(layer.dtype));
    calls_.plan(product_);
    calls_.take_workspace(arena);
  }

  StepState state() const {
    return {timeline_, Divider<uint64_t>(timeline_.hidden), left_, product_.out.dst.data,
            carry_.data};
  }

  template <class Job>
  void take_step(bool multiplies, void (*cells)(Job, int64_t), const Job& job, int64_t step) const {
    if (multiplies) calls_.run(product_);
    launch(gpu_, cells, grid_for(gpu_, carry_.layout.numel()), job, step);
  }

 private:
  const Timeline& timeline_;
  const CudaDevice& gpu_;
  InnerCalls calls_;
  InnerCalls::Call<MatrixMul> product_;
  TensorND left_, carry_;
};

struct CellJob {
  StepState state;
  SourceTerms terms;
  const void* biases;
  ConstMatrixStack initial_h, initial_c;
  MatrixStack dst, final_h, final_c;
  void* saved;
};

template <class Cell, class W>
__device__ scalar::CellOutputs<W> step_of_cell(const CellJob& job, int64_t direction, int64_t step,
                                               int64_t row, int64_t unit, W carry) {
  const Timeline& timeline = job.state.timeline;
  const int64_t terms = Cell::kGates * timeline.hidden;
  const W* const of_src = job.terms.of<W>(timeline, direction, step, row);
  const W* const of_hidden =
      static_cast<const W*>(job.state.sums) + (direction * timeline.batch + row) * terms;
  const W* const bias_ih = static_cast<const W*>(job.biases) + direction * terms;
  const W* const bias_hh = bias_ih + timeline.directions * terms;
  scalar::Gates<W> x{}, h{};
#pragma unroll
  for (int g = 0; g < Cell::kGates; ++g) {
    const int64_t term = g * timeline.hidden + unit;
    x[g] = of_src[term] + bias_ih[term];
    h[g] = of_hidden[term] + bias_hh[term];
  }
  return Cell::step(x, h, carry);
}

template <class Cell, class W>
__global__ void __launch_bounds__(kThreads)
    cells_kernel(const __grid_constant__ CellJob job, int64_t step) {
  const Timeline& timeline = job.state.timeline;
  job.state.for_each_cell([&](int64_t direction, int64_t row, int64_t unit) {
    const Interval steps = timeline.steps_of(direction, row);
    W& carry = static_cast<W*>(
        job.state.carry)[(direction * timeline.batch + row) * timeline.hidden + unit];
    scalar::CellOutputs<W> next{};
    if (steps.contains(step)) next = step_of_cell<Cell>(job, direction, step, row, unit, carry);
    if (step >= 0) {
      job.dst[timeline.time_of(direction, step)].set(row, direction * timeline.hidden + unit,
                                                     next.hidden);
    }
    if (step >= 0 && job.saved != nullptr) {
      W* const saved = static_cast<W*>(job.saved) + timeline.saved_offset(direction, step, row);
#pragma unroll
      for (int i = 0; i < kSavedPerUnit; ++i) saved[i * timeline.hidden + unit] = next.saved[i];
    }
    if (step == steps.begin - 1) {
      next.hidden = job.initial_h[direction].get<W>(row, unit);
      next.carry = Cell::kCarriesHidden ? next.hidden : job.initial_c[direction].get<W>(row, unit);
    }
    job.state.left[direction].set(row, unit, next.hidden);
    carry = next.carry;
    if (step == steps.end - 1) {
      job.final_h[direction].set(row, unit, next.hidden);
      job.final_c[direction].set(row, unit, next.carry);
    }
  });
}

struct CellGradientJob {
  StepState state;
  StepGradients of_steps;
  const void* saved;
  ConstMatrixStack grad_dst, initial_h, grad_final_h, grad_final_c;
  MatrixStack grad_initial_h, grad_initial_c;
};

template <class W>
__device__ scalar::Saved<W> saved_at(const CellGradientJob& job, int64_t direction, int64_t step,
                                     int64_t row, int64_t unit) {
  const Timeline& timeline = job.state.timeline;
  const W* const first =
      static_cast<const W*>(job.saved) + timeline.saved_offset(direction, step, row) + unit;
  scalar::Saved<W> saved;
#pragma unroll
  for (int i = 0; i < kSavedPerUnit; ++i) saved[i] = first[i * timeline.hidden];
  return saved;
}

template <class Cell, class W>
__global__ void __launch_bounds__(kThreads, 4)
    cell_gradients_kernel(const __grid_constant__ CellGradientJob job, int64_t step) {
  const Timeline& timeline = job.state.timeline;
  job.state.for_each_cell([&](int64_t direction, int64_t row, int64_t unit) {
    const Interval steps = timeline.steps_of(direction, row);
    const int64_t cell = (direction * timeline.batch + row) * timeline.hidden + unit;
    W* const carry = static_cast<W*>(job.state.carry) + cell;
    W of_hidden = 0, of_carry = 0;
    if (step == steps.end - 1) {
      of_hidden = job.grad_final_h[direction].get<W>(row, unit);
      of_carry = job.grad_final_c[direction].get<W>(row, unit);
    } else if (steps.contains(step + 1)) {
      of_hidden = static_cast<const W*>(job.state.sums)[cell];
      of_carry = *carry;
    }
    if (step == steps.begin - 1) {
      job.grad_initial_h[direction].set(row, unit,
                                        Cell::kCarriesHidden ? of_hidden + of_carry : of_hidden);
      job.grad_initial_c[direction].set(row, unit, of_carry);
    }
    if (step < 0) return;
    scalar::CellGradients<W> of{};
    W before = 0;
    if (steps.contains(step)) {
      const scalar::Saved<W> saved = saved_at<W>(job, direction, step, row, unit);
      before = step == steps.begin
                   ? job.initial_h[direction].get<W>(row, unit)
                   : Cell::hidden_before(saved, saved_at<W>(job, direction, step - 1, row, unit));
      const ConstMatrix grad_dst = job.grad_dst[timeline.time_of(direction, step)];
      of_hidden += grad_dst.get<W>(row, direction * timeline.hidden + unit);
      of = Cell::gradients(saved, of_hidden, of_carry);
      *carry = of.of_carry;
    }

    const StepGradients& out = job.of_steps;
    const int64_t place = out.place_of(timeline, direction, step, row);
#pragma unroll
    for (int g = 0; g < Cell::kGates; ++g) {
      const int64_t term = g * timeline.hidden + unit;
      out.of_src_terms.set(place, term, of.of_src_terms[g]);
      if (!Cell::kAddsTerms) out.of_hidden_terms.set(place, term, of.of_hidden_terms[g]);
      job.state.left[direction].set(row, term, of.of_hidden_terms[g]);
    }
    out.hidden_before.set(place, unit, before);
    if (unit == 0) out.is_taken[place] = steps.contains(step);
  });
}

template <class Cell>
class RecurrentCells {
 public:
  RecurrentCells(const Recurrence& problem, const Device& device, Arena& arena)
      : problem_(problem),
        source_(problem, device, arena, kRecurrentSetting),
        product_(problem, problem.in.weight_hh.permute({0, 2, 1}), device, arena) {}

  void run() const {
    const OutputsOf<Lstm>& out = problem_.out;
    const auto cells =
        problem_.dtype == DType::f64 ? cells_kernel<Cell, double> : cells_kernel<Cell, float>;
    source_.run([&](const SourceTerms& terms) {
      const CellJob job{.state = product_.state(),
                        .terms = terms,
                        .biases = source_.biases().data,
                        .initial_h = problem_.in.initial_h,
                        .initial_c = problem_.in.initial_c,
                        .dst = out.dst,
                        .final_h = out.final_h,
                        .final_c = Cell::kCarriesHidden ? MatrixStack() : out.final_c,
                        .saved = out.saved ? out.saved->data : nullptr};
      for (int64_t step = terms.steps.begin; step < terms.steps.end; ++step)
        product_.take_step(/*multiplies=*/step >= 0, cells, job, step);
    });
  }

 private:
  const Recurrence& problem_;
  SourceProducts source_;
  SteppedProduct product_;
};

template <class Cell>
class RecurrentCellGradients {
 public:
  RecurrentCellGradients(const RecurrenceBackward& problem, const Device& device, Arena& arena)
      : problem_(problem),
        gradients_(problem, device, arena, kRecurrentSetting, Cell::kAddsTerms),
        product_(problem, problem.in.weight_hh, device, arena) {}

  void run() const {
    const InputsOf<LstmBackward>& in = problem_.in;
    const auto cells = problem_.dtype == DType::f64 ? cell_gradients_kernel<Cell, double>
                                                    : cell_gradients_kernel<Cell, float>;
    gradients_.run([&](const StepGradients& of_steps) {
      const CellGradientJob job{.state = product_.state(),
                                .of_steps = of_steps,
                                .saved = in.saved.data,
                                .grad_dst = in.grad_dst,
                                .initial_h = in.initial_h,
                                .grad_final_h = in.grad_final_h,
                                .grad_final_c = in.grad_final_c,
                                .grad_initial_h = problem_.out.grad_initial_h,
                                .grad_initial_c = problem_.out.grad_initial_c};
      const Interval steps = of_steps.steps;
      for (int64_t step = steps.end - 1; step >= steps.begin; --step)
        product_.take_step(/*multiplies=*/step < problem_.timeline.time - 1, cells, job, step);
    });
  }

 private:
  const RecurrenceBackward& problem_;
  GradientProducts gradients_;
  SteppedProduct product_;
};

template <class Op, template <class> class Cells>
KernelTable<Op> recurrent_table() {
  using Engine = Cells<scalar::CellOf<Op>>;
  static constexpr Kernel<Op> kTable[] = {
      {.name = "cuda.cells",
       .packing = kRecurrentPacking<Op>,
       .workspace = reserve<Engine>,
       .run = [](const Call<Op>& call) {
         const CudaDevice& gpu = gpu_of(call.device);
         const Timeline& timeline = call.problem.timeline;
         if (call.in.lengths) {
           check_on_device(gpu, {call.problem.rule, timeline.lengths, gpu.fault_sink()},
                           timeline.batch, nullptr);
         }
         call.template scratch<Engine>().run();
       }}};
  return kTable;
}

}  // namespace
}  // namespace cuda

template <>
KernelTable<Lstm> kernel_table<Lstm, Backend::cuda>() {
  return cuda::recurrent_table<Lstm, cuda::RecurrentCells>();
}

template <>
KernelTable<Gru> kernel_table<Gru, Backend::cuda>() {
  return cuda::recurrent_table<Gru, cuda::RecurrentCells>();
}

template <>
KernelTable<LstmBackward> kernel_table<LstmBackward, Backend::cuda>() {
  return cuda::recurrent_table<LstmBackward, cuda::RecurrentCellGradients>();
}

template <>
KernelTable<GruBackward> kernel_table<GruBackward, Backend::cuda>() {
  return cuda::recurrent_table<GruBackward, cuda::RecurrentCellGradients>();
}

}  // namespace tenon::detail
