#include "common/ops/loss/ctc_loss.h"

#include <atomic>
#include <numeric>

#include "common/math/float_array.h"
#include "x86/ops/loss/chances.h"
#include "x86/simd/casts.h"

// CtcLoss and its gradient, by the method of common/ops/loss/ctc_loss.h. A task takes whole
// sequences, and vectors run along the target. Blanks and labels are in separate arrays, so that a
// neighbouring state is an unaligned load away.
//
// A thread first gathers the log-probabilities that a sequence uses into a table, the only step
// that depends on their dtype and strides. It then walks forward, keeping alpha for every frame if
// the gradient is wanted. Walking back needs only the latest beta, and writes each frame of the
// gradient as it passes.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// What a thread needs for one sequence. A row has an entry for each pair of states, and before
/// those a vector's worth of room.
template <class W>
struct CtcRoom {
  W* emissions;     ///< A row for each frame: the log-probabilities of the labels.
  W* states;        ///< Four rows for each frame whose alpha or beta is kept.
  W* skips;         ///< A row: whether each label differs from the one before.
  W* spare;         ///< Two rows.
  W* frame;         ///< The gradient of each class.
  int64_t* labels;  ///< The target.

  CtcRoom(const Transcription& problem, Arena& arena) {
    const int64_t row = room_for(problem.longest + 1 + kLanes<W>);
    const bool has_frames = problem.has_gradient && problem.time > 0;
    emissions = arena.take<W>(problem.time, row);
    states = arena.take<W>(problem.has_gradient ? problem.time + 3 : 2, 4 * row);
    skips = arena.take<W>(row);
    spare = arena.take<W>(2, row);
    frame = arena.take<W>(has_frames ? room_for(problem.classes) : 0);
    labels = arena.take<int64_t>(problem.longest);
  }
};

template <class W>
class CtcScratch {
 public:
  double* terms;  ///< What each sequence adds to the loss.

  CtcScratch(const Transcription& problem, const Device& device, Arena& arena)
      : terms(arena.take<double>(problem.batch)), problem_(problem) {
    if (problem.batch == 0) return;
    Arena measure;
    static_cast<void>(CtcRoom<W>(problem, measure));
    bytes_each_ = measure.bytes_needed();
    rooms_ = arena.take<std::byte>(workers_for(device, problem.batch, 1), bytes_each_);
  }

  CtcRoom<W> room_of(int worker) const {
    Arena arena({rooms_ + worker * bytes_each_, bytes_each_});
    return {problem_, arena};
  }

 private:
  const Transcription& problem_;
  std::byte* rooms_ = nullptr;
  size_t bytes_each_ = 0;
};

/// The states of one frame. Label -1 and those past the target exist too, with no chance.
template <class W>
struct CtcStates {
  ChanceArray<W> blanks, labels;
};

template <class W>
class CtcSequence {
 public:
  /// `room.labels` holds the target.
  CtcSequence(const CtcShape& shape, int64_t sequence, CtcLengths lengths, const CtcRoom<W>& room)
      : shape_(shape),
        sequence_(sequence),
        frames_(lengths.frames),
        labels_(lengths.labels),
        width_(ceil_div(labels_ + 1, kLanes<W>) * kLanes<W>),
        pitch_(width_ + kLanes<W>),
        room_(room) {
    for (int64_t i = 0; i < width_; ++i)
      room.skips[i] = i > 0 && i < labels_ && room.labels[i] != room.labels[i - 1] ? 1 : 0;
  }

  /// Returns the loss. `log_alpha` is this sequence's part of that output, or null.
  double walk_forward(const ConstTensorND& log_probs, bool keeps_alpha, W* log_alpha) const {
    const int64_t frames = gather(log_probs) ? frames_ : 0;
    const auto after = [&](int64_t steps) { return states(keeps_alpha ? steps + 2 : steps % 2); };
    start(after(0), /*blank=*/0);
    for (int64_t t = 0; t < frames; ++t) {
      const CtcStates<W> next = after(t + 1);
      next.labels.set_one(-1, false);
      step<0>(t, after(t), next, [](Whole, const Chances<W>&, const Chances<W>&) {});
      if (log_alpha != nullptr) write_logarithms(next, log_alpha + t * shape_.states());
    }
    if (log_alpha != nullptr) {
      std::fill(log_alpha + frames * shape_.states(), log_alpha + shape_.time * shape_.states(),
                kNever);
    }
    if (frames < frames_) return CtcShape::kUndefined;
    const Chances<W> all =
        after(frames).blanks.one(labels_) + after(frames).labels.one(labels_ - 1);
    return 0 - (std::log(double{hn::GetLane(all.fraction.v)}) +
                hn::GetLane(all.exponent.v) * std::numbers::ln2);
  }

  /// Writes `weight` times the gradient, after a walk forward that kept alpha and gave `loss`.
  void walk_back(const ConstTensorND& log_probs, double loss, W weight, const TensorND& grad,
                 bool streams) const {
    const int64_t walked = std::isfinite(loss) ? frames_ : 0;
    for (int64_t t = shape_.time - 1; t >= walked; --t) {
      if (t == shape_.time - 1 || t == frames_ - 1)
        fill_frame(static_cast<W>(t < frames_ ? shape_.gradient_without(loss) : 0));
      store_run(room_.frame, shape_.classes, frame_of(grad, t), streams);
    }
    for (const int64_t row : {0, 1}) start(states(row), /*blank=*/labels_);
    for (int64_t t = walked - 1; t >= 0; --t) {
      // Alpha makes way for its product with beta.
      const CtcStates<W> alpha = states(t + 3);
      Lanes<W> top = kNever;
      step<-1>(t, states(t % 2), states(1 - t % 2),
               [&](Whole at, const Chances<W>& into_blank, const Chances<W>& into_label) {
                 const Chances<W> blank = alpha.blanks.get(at) * into_blank;
                 const Chances<W> label = (alpha.labels + -1).get(at) * into_label;
                 alpha.blanks.set(at, blank);
                 (alpha.labels + -1).set(at, label);
                 top = at_least(top, at_least(blank.exponent, label.exponent));
               });
      start_frame(frame_of(log_probs, t), weight);
      subtract_occupancies(alpha, max_of_lanes(top), weight);
      store_run(room_.frame, shape_.classes, frame_of(grad, t), streams);
    }
  }

 private:
  static constexpr W kNever = Chances<W>::kNever;
  /// Where a row of emissions has that of the blank.
  static constexpr int64_t kBlank = -2;

  template <class Void>
  BasicRun<Void> frame_of(const BasicTensor<Void>& tensor, int64_t t) const {
    const Strides& strides = tensor.layout.strides();
    return run_of(tensor, shape_.classes > 1 ? strides[2] : 1)
        .at(t * strides[0] + sequence_ * strides[1]);
  }

  CtcStates<W> states(int64_t row) const {
    W* const first = room_.states + 4 * row * pitch_ + kLanes<W>;
    return {{first, pitch_}, {first + 2 * pitch_, pitch_}};
  }

  W* emissions_at(int64_t t) const { return room_.emissions + t * pitch_ + kLanes<W>; }

  /// Fills the table of emissions, and returns whether they are all below +inf.
  bool gather(const ConstTensorND& log_probs) const {
    if (frames_ == 0) return true;
    visit_float_computed_as<W>(log_probs.layout.dtype(), [&]<class T>(T) {
      constexpr int64_t kFramesAhead = 4, kMostFetched = 1024;
      const int64_t ahead =
          frames_ > kFramesAhead ? log_probs.layout.strides()[0] * kFramesAhead : 0;
      const int64_t bytes = std::min(shape_.classes, kMostFetched / int64_t{sizeof(T)}) * sizeof(T);
      for (int64_t t = 0; t < frames_; ++t) {
        const ConstRun frame = frame_of(log_probs, t);
        const T* const values = static_cast<const T*>(frame.data);
        for (int64_t byte = 0; byte < bytes; byte += kLine)
          prefetch(values, ahead * int64_t{sizeof(T)} + byte);
        W* const row = emissions_at(t);
        store(row, Whole{-kLanes<W>}, Lanes<W>(kNever));
        store(row, Whole{width_ - kLanes<W>}, Lanes<W>(kNever));
        row[kBlank] = widen(values[shape_.blank * frame.stride]);
        for (int64_t i = 0; i < labels_; ++i)
          row[i] = widen(values[room_.labels[i] * frame.stride]);
      }
    });
    bool are_defined = true;
    for (Whole at{0}; at.i < frames_ * pitch_; at.i += kLanes<W>)
      are_defined &= (load(room_.emissions, at) < -kNever).all();
    return are_defined;
  }

  /// Before its first frame, a walk is sure to be at one of the blanks.
  void start(const CtcStates<W>& states, int64_t blank) const {
    for (Whole at{-kLanes<W>}; at.i < width_; at.i += kLanes<W>) {
      states.blanks.set(at, Chances<W>::none());
      states.labels.set(at, Chances<W>::none());
    }
    states.blanks.set_one(blank, true);
  }

  /// Takes a walk through frame t. Blank i is paired with label i + kOwn, and is entered from the
  /// label on its other side. `on_entry` sees the chances of both before the frame's own.
  template <int kOwn, class OnEntry>
  HWY_INLINE void step(int64_t t, CtcStates<W> from, CtcStates<W> to,
                       const OnEntry& on_entry) const {
    const W* const emissions = emissions_at(t);
    const W* const skips = room_.skips;
    const Chances<W> of_blank = Chances<W>::of_log(emissions[kBlank]);
    for (int64_t i = 0, width = width_; i < width; i += kLanes<W>) {
      const Whole at{i};
      const Chances<W> blank = from.blanks.get(at);
      const Chances<W> into_blank = blank + (from.labels + (-1 - kOwn)).get(at);
      const Chances<W> into_label = (from.labels + kOwn).get(at) +
                                    Chances<W>::either(load(skips, at) == 0, blank, into_blank);
      on_entry(at, into_blank, into_label);
      const Chances<W> of_label = Chances<W>::of_log(load(emissions + kOwn, at));
      to.blanks.set(at, (into_blank * of_blank).normalized());
      (to.labels + kOwn).set(at, (into_label * of_label).normalized());
    }
  }

  void write_logarithms(const CtcStates<W>& alpha, W* dst) const {
    for (Whole at{0}; at.i < width_; at.i += kLanes<W>) {
      store(room_.spare, at, alpha.blanks.get(at).logarithm());
      store(room_.spare + width_, at, alpha.labels.get(at).logarithm());
    }
    if (labels_ > 0) transpose_words(room_.spare, width_, 2, labels_, dst, 2);
    dst[2 * labels_] = room_.spare[labels_];
    std::fill(dst + 2 * labels_ + 1, dst + shape_.states(), kNever);
  }

  void fill_frame(W value) const {
    W* const frame = room_.frame;
    for (int64_t i = 0, classes = shape_.classes; i < classes; i += kLanes<W>)
      store(frame, Whole{i}, Lanes<W>(value));
  }

  /// The gradient of a frame but for the occupancies.
  void start_frame(const ConstRun& log_probs, W weight) const {
    if (!shape_.through_softmax) return fill_frame(0 * weight);
    W* const frame = room_.frame;
    const W* const values = view_run(log_probs, shape_.classes, frame);
    for_lanes<W>(shape_.classes,
                 [=](auto at) { store(frame, Whole{at.i}, exp(load(values, at)) * weight); });
  }

  /// `products` are those of alpha and beta, and `top` is their largest exponent.
  void subtract_occupancies(const CtcStates<W>& products, W top, W weight) const {
    Lanes<W> of_blanks{}, of_labels{};
    for (Whole at{0}; at.i < width_; at.i += kLanes<W>) {
      const Lanes<W> own = (products.labels + -1).get(at).over(top);
      store(room_.spare, at, own);
      of_labels = of_labels + own;
      of_blanks = of_blanks + products.blanks.get(at).over(top);
    }
    const W blanks = sum_of_lanes(of_blanks);
    const W scale = weight / (blanks + sum_of_lanes(of_labels));
    W* const frame = room_.frame;
    const W* const shares = room_.spare + 1;
    const int64_t* const classes = room_.labels;
    frame[shape_.blank] -= blanks * scale;
    for (int64_t i = 0, count = labels_; i < count; ++i) frame[classes[i]] -= shares[i] * scale;
  }

  const CtcShape& shape_;
  int64_t sequence_, frames_, labels_;
  int64_t width_, pitch_;  // The pairs of states, in whole vectors, and the distance between rows.
  CtcRoom<W> room_;
};

/// Copies a sequence's target to `labels`, and returns its lengths. Nothing if an index is bad.
std::optional<CtcLengths> read_target(const Transcription& problem, const InputsOf<CtcLoss>& in,
                                      int64_t sequence, int64_t* labels) {
  const CtcLengths given{IndexArray(in.input_lengths)[sequence],
                         IndexArray(in.target_lengths)[sequence]};
  if (!problem.input_lengths_rule.allows(0, given.frames, 0) ||
      !problem.target_lengths_rule.allows(0, given.labels, 0))
    return {};
  for (int64_t i = 0; i < given.labels; ++i) {
    labels[i] = IndexArray(in.targets)[sequence * problem.longest + i];
    if (!is_inside(labels[i], problem.classes)) return {};
  }
  return given;
}

void throw_first_bad_index(const Transcription& problem, const InputsOf<CtcLoss>& in) {
  const IndexArray target_lengths(in.target_lengths);
  check_indices(problem.input_lengths_rule, IndexArray(in.input_lengths), 0, problem.batch);
  check_indices(problem.target_lengths_rule, target_lengths, 0, problem.batch);
  for (int64_t b = 0; b < problem.batch; ++b) {
    check_indices(problem.targets_rule, IndexArray(in.targets), b * problem.longest,
                  b * problem.longest + target_lengths[b]);
  }
}

template <class W>
void transcribe(const Device& device, const Transcription& problem, const Tensors<CtcLoss>& tensors,
                const CtcScratch<W>& scratch) {
  const InputsOf<CtcLoss>& in = tensors.in;
  const std::optional<TensorND>& grad = tensors.out.grad_log_probs;
  const bool each = problem.reduction == LossReduction::none;
  const bool streams = grad && should_stream(*grad, in.log_probs.data);
  W* const log_alpha = data_of<W>(tensors.out.log_alpha);
  std::atomic<bool> met_bad = false;
  const auto take = [&](int64_t b, const CtcRoom<W>& room) {
    const std::optional<CtcLengths> checked = read_target(problem, in, b, room.labels);
    if (!checked) met_bad = true;
    const CtcLengths lengths = checked.value_or(CtcLengths());
    const CtcSequence<W> sequence(problem, b, lengths, room);
    const double loss = sequence.walk_forward(
        in.log_probs, grad.has_value(),
        log_alpha != nullptr ? log_alpha + b * problem.time * problem.states() : nullptr);
    scratch.terms[b] = problem.term(loss, lengths.labels);
    if (!grad) return;
    const double weight =
        ConstFloatArray(in.grad_loss).get(each ? b : 0, 1) * problem.share(lengths.labels);
    sequence.walk_back(in.log_probs, loss, static_cast<W>(weight), *grad, streams);
  };
  // Sequences differ in length, so the tasks are as small as is worthwhile.
  const double cost =
      (problem.time + 1.0) * (64.0 * (problem.longest + 32.0) + (grad ? 4.0 * problem.classes : 0));
  const auto chunk = static_cast<int64_t>(1 + kTaskBytes / cost);
  parallel_work(device, problem.batch, chunk, [&](int worker, int64_t begin, int64_t end) {
    for (int64_t b = begin; b < end; ++b) take(b, scratch.room_of(worker));
    if (streams) hwy::FlushStream();
  });

  if (W* const loss = tensors.out.loss.as<W>(); loss != nullptr && each) {
    std::copy_n(scratch.terms, problem.batch, loss);
  } else if (loss != nullptr) {
    *loss = static_cast<W>(std::accumulate(scratch.terms, scratch.terms + problem.batch, 0.0));
  }
  if (met_bad) throw_first_bad_index(problem, in);
}

template <class Op>
void ctc_loss(const Call<Op>& call) {
  visit_wide(call.problem.dtype, [&]<class W>(W) {
    transcribe(call.device, call.problem, Tensors<CtcLoss>(call),
               call.template scratch<CtcScratch<W>>());
  });
}

template <class Op>
constexpr Kernel<Op> kCtcKernels[] = {
    {"x86.chances", kCtcPacking, nullptr, reserve_wide<CtcScratch>, ctc_loss}};

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<CtcLoss> kernel_table<CtcLoss, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kCtcKernels<CtcLoss>;
}

template <>
KernelTable<CtcLossBackward> kernel_table<CtcLossBackward, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::kCtcKernels<CtcLossBackward>;
}

}  // namespace tenon::detail
