#pragma once

#include "common/ops/loss/ctc_loss.h"
#include "cuda/ops/loss/chance.cuh"

// The recursions of CtcLoss (see common/ops/loss/ctc_loss.h). A block takes a sequence, and a
// thread keeps one pair of states in registers. All that it needs from another thread is the label
// before its own, which passes through shared memory, so a frame costs one barrier. Frames must
// follow one another, which makes latency the limit. So what a frame reads from memory is loaded
// several frames ahead.
//
// A target with more pairs than the block has threads is walked in strips, one after another. A
// strip leaves the chances of its last label, at every frame, for the next.

namespace tenon::detail::cuda {

inline constexpr int kMostCtcThreads = 512;

/// A tensor of [time, batch, classes], with any strides.
template <class T>
struct CtcFrames {
  T* data;
  int64_t time_stride, batch_stride, class_stride;

  template <class Void>
  explicit CtcFrames(const BasicTensor<Void>& tensor)
      : data(static_cast<T*>(tensor.data)),
        time_stride(tensor.layout.strides()[0]),
        batch_stride(tensor.layout.strides()[1]),
        class_stride(tensor.layout.strides()[2]) {}

  __device__ T& at(int64_t t, int64_t b, int64_t c) const {
    return data[t * time_stride + b * batch_stride + c * class_stride];
  }
};

template <class T>
struct CtcLattice {
  using W = Wide<T>;

  CtcShape shape;
  CtcFrames<const T> log_probs;
  const int64_t* labels;  ///< [batch, longest].
  const CtcLengths* lengths;
  Chance<W>* edges;     ///< [batch, time + 1], for strips.
  Chance<W>* products;  ///< [batch, time, states]: alpha, and then alpha times beta. Or null.
  W* log_alpha;         ///< Or null.
  double* losses;
};

/// One thread's walk through the frames. Walking back, it counts frames and pairs from the end.
template <class T, bool kBack>
class CtcWalker {
 public:
  using W = Wide<T>;
  /// What each thread posts for the next, in two copies that take turns.
  using Posts = Chance<W>[2][kMostCtcThreads + 1];

  __device__ CtcWalker(const CtcLattice<T>& job, int64_t sequence, int pair, Posts& posts)
      : job_(job),
        posts_(posts),
        sequence_(sequence),
        frames_(static_cast<int>(job.lengths[sequence].frames)),
        labels_(static_cast<int>(job.lengths[sequence].labels)),
        pair_(pair),
        class_(label_at(pair)),
        skips_(pair > 0 && class_ != label_at(pair - 1)),
        blank_(pair == 0 ? Chance<W>::certain() : Chance<W>{}) {}

  /// Every thread of the block calls it. Returns whether all that this one read was below +inf.
  __device__ bool walk() {
    Fetched ahead[kAhead];
#pragma unroll
    for (int k = 0; k < kAhead; ++k) ahead[k] = fetch(k);
    __syncthreads();  // The last walk has read its posts.
    for (int first = 0;; first += kAhead) {
#pragma unroll
      for (int k = 0; k < kAhead; ++k) {
        const int step = first + k;
        const Chance<W> into_blank = blank_ + label_before(step, ahead[k].edge);
        if (step == frames_) {
          if (!kBack && pair_ == labels_)
            job_.losses[sequence_] = 0 - into_blank.template logarithm<double>();
          return is_defined_;
        }
        take(step, into_blank, ahead[k]);
        ahead[k] = fetch(step + kAhead);
      }
    }
  }

 private:
  static constexpr int kAhead = 4;

  struct Fetched {
    T of_blank, of_label;
    Chance<W> edge, blank_alpha, label_alpha;
  };

  __device__ bool has_blank() const { return pair_ <= labels_; }
  __device__ bool has_label() const { return pair_ < labels_; }
  __device__ int frame_at(int step) const { return kBack ? frames_ - 1 - step : step; }
  __device__ Chance<W>& edge_at(int step) const {
    return job_.edges[sequence_ * (job_.shape.time + 1) + step];
  }

  __device__ int64_t label_at(int pair) const {
    if (pair >= labels_) return job_.shape.blank;
    return job_.labels[sequence_ * job_.shape.longest + (kBack ? labels_ - 1 - pair : pair)];
  }

  /// The place of the pair's blank in `products` and `log_alpha`. Its label is `kToLabel` further.
  static constexpr int kToLabel = kBack ? -1 : 1;
  __device__ int64_t state_at(int step) const {
    return (sequence_ * job_.shape.time + frame_at(step)) * job_.shape.states() +
           2 * (kBack ? labels_ - pair_ : pair_);
  }

  __device__ Fetched fetch(int step) const {
    Fetched found{};
    if (thread_in_block() == 0 && pair_ > 0 && step <= frames_) found.edge = edge_at(step);
    if (step >= frames_ || !has_blank()) return found;
    found.of_blank = job_.log_probs.at(frame_at(step), sequence_, job_.shape.blank);
    found.of_label = job_.log_probs.at(frame_at(step), sequence_, class_);
    if constexpr (kBack) {
      found.blank_alpha = job_.products[state_at(step)];
      if (has_label()) found.label_alpha = job_.products[state_at(step) + kToLabel];
    }
    return found;
  }

  /// Hands this pair's label to the next pair, and gets that of the one before.
  __device__ Chance<W> label_before(int step, Chance<W> edge) const {
    const int thread = thread_in_block();
    if (thread == 0) posts_[step % 2][0] = edge;
    posts_[step % 2][thread + 1] = label_;
    __syncthreads();
    if (thread == block_threads() - 1 && has_label()) edge_at(step) = label_;
    return posts_[step % 2][thread];
  }

  __device__ void take(int step, Chance<W> into_blank, const Fetched& fetched) {
    if (!has_blank()) return;
    const W of_blank = widen(fetched.of_blank), of_label = widen(fetched.of_label);
    is_defined_ &= of_blank < -Chance<W>::kNever && of_label < -Chance<W>::kNever;
    const Chance<W> into_label = label_ + (skips_ ? into_blank : blank_);
    blank_ = (into_blank * Chance<W>::of_log(of_blank)).normalized();
    label_ = (into_label * Chance<W>::of_log(of_label)).normalized();
    const int64_t state = state_at(step);
    record(state, kBack ? fetched.blank_alpha * into_blank : blank_);
    if (has_label()) record(state + kToLabel, kBack ? fetched.label_alpha * into_label : label_);
  }

  __device__ void record(int64_t state, Chance<W> chance) const {
    if (kBack || job_.products != nullptr) job_.products[state] = chance;
    if (!kBack && job_.log_alpha != nullptr) job_.log_alpha[state] = chance.logarithm();
  }

  const CtcLattice<T>& job_;
  Posts& posts_;
  int64_t sequence_;
  int frames_, labels_, pair_;
  int64_t class_;
  bool skips_, is_defined_ = true;
  Chance<W> blank_, label_{};
};

template <class T>
__global__ void __launch_bounds__(kMostCtcThreads)
    ctc_walk_kernel(const __grid_constant__ CtcLattice<T> job) {
  auto& posts = shared<typename CtcWalker<T, false>::Posts, CtcLattice<T>>();
  const CtcShape& shape = job.shape;
  const int thread = thread_in_block();
  for (int64_t b = blockIdx.x; b < shape.batch; b += gridDim.x) {
    const CtcLengths lengths = job.lengths[b];
    bool is_defined = true;
    for (int first = 0; first <= lengths.labels; first += block_threads())
      is_defined &= CtcWalker<T, false>(job, b, first + thread, posts).walk();
    is_defined = __syncthreads_or(!is_defined) == 0;
    if (!is_defined && thread == 0) job.losses[b] = CtcShape::kUndefined;

    for (int64_t t = 0; job.log_alpha != nullptr && t < shape.time; ++t) {
      const int64_t written = is_defined && t < lengths.frames ? 2 * lengths.labels + 1 : 0;
      for (int64_t s = written + thread; s < shape.states(); s += block_threads())
        job.log_alpha[(b * shape.time + t) * shape.states() + s] = Chance<Wide<T>>::kNever;
    }
    for (int first = 0; job.products != nullptr && first <= lengths.labels;
         first += block_threads())
      CtcWalker<T, true>(job, b, first + thread, posts).walk();
  }
}

}  // namespace tenon::detail::cuda
