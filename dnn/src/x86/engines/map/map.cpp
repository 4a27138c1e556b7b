#include "x86/engines/map/map.h"

#include "x86/simd/casts.h"
#include "x86/simd/math.h"

// map.h explains the method. A Feed supplies the blocks of one operand, a ModeLoop computes a
// block, and a Mapper drives them and stores the results.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int64_t kMapBlock = 512;

template <class W>
using ModeLoop = void (*)(const W* a, const W* b, const W* c, int64_t count, W* dst, bool stream);

template <class W, Elemwise::Mode kMode>
HWY_FLATTEN void mode_loop(const W* a, const W* b, const W* c, int64_t count, W* dst, bool stream) {
  constexpr int kArity = arity_of(kMode);
  const auto operand = [](const W* run, Whole at) {
    prefetch_ahead(run + at.i, 1);
    return load(run, at);
  };
  const auto result = [&](Whole at) {
    return evaluate(std::integral_constant<Elemwise::Mode, kMode>(), operand(a, at),
                    kArity > 1 ? operand(b, at) : Lanes<W>(),
                    kArity > 2 ? operand(c, at) : Lanes<W>());
  };
  const Sink<W> sink{dst, true};
  Whole at{0, stream};
  if constexpr (std::is_same_v<W, float> && traits_of(kMode).runs_in_pairs) {
    for (; at.i + kLanes<W> < count; at.i += 2 * kLanes<W>) {
      const Whole next{at.i + kLanes<W>, stream};
      const std::array pair = {result(at), result(next)};
      sink.put(at, pair[0]);
      sink.put(next, pair[1]);
    }
  }
  for (; at.i < count; at.i += kLanes<W>) sink.put(at, result(at));
}

/// Null for a mode that does not take such numbers.
template <class W, Elemwise::Mode kMode>
constexpr ModeLoop<W> loop_if_any() {
  if constexpr (std::is_floating_point_v<W> || takes_integers(kMode)) {
    return mode_loop<W, kMode>;
  } else {
    return nullptr;
  }
}

template <class W>
ModeLoop<W> loop_of(Elemwise::Mode mode) {
  static constexpr auto kLoops = []<size_t... kI>(std::index_sequence<kI...>) {
    return std::array{loop_if_any<W, static_cast<Elemwise::Mode>(kI)>()...};
  }
  (std::make_index_sequence<kElemwiseModes>());
  return kLoops[static_cast<size_t>(mode)];
}

/// Supplies the values of one operand as contiguous W, block after block, in the order of dst.
template <class W>
class Feed {
 public:
  Feed(const Operand& operand, const Strided& space, int64_t begin, int64_t end)
      : src_(operand.tensor ? run_of(*operand.tensor, space.inner_stride()) : ConstRun{}),
        cursor_(space, begin) {
    // A constant, a scalar or a short broadcast row repeats with some period. It is laid out once,
    // for the length of a block plus a period, so that a block can start at any phase.
    const bool repeats = space.rank() == 0 || (space.strides[0] == 0 && space.rank() <= 2);
    const int64_t period = space.rank() == 2 ? space.shape[1] : 1;
    if (!repeats || period > kLongestPeriod) return;
    const int64_t length = std::min(period, end - begin);
    if (operand.tensor) {
      gather(length);
    } else {
      buffer_[0] = cast<W>(operand.constant);
    }
    period_ = period;
    const int64_t needed = std::min(end - begin, period + kMapBlock);
    for (int64_t done = length; done < needed; done *= 2) {
      std::copy_n(buffer_.begin(), std::min(done, needed - done), buffer_.begin() + done);
    }
    std::fill_n(buffer_.begin() + needed, kLanes<W>, W{});
  }

  /// Casts the next `count` values straight into `dst`, if they are one run.
  bool cast_into(W* dst, int64_t count, bool stream) {
    if (period_ > 0 || cursor_.run() < count) return false;
    load_run(src_.at(cursor_.offset()), count, dst, stream);
    cursor_.advance(count);
    return true;
  }

  /// The next `count` values, which can be read in whole vectors.
  const W* next(int64_t count) {
    if (period_ > 0) return buffer_.data() + std::exchange(phase_, (phase_ + count) % period_);
    const W* const direct = src_.at(cursor_.offset()).template as<W>();
    if (direct != nullptr && cursor_.run() >= count && count % kLanes<W> == 0) {
      cursor_.advance(count);
      return direct;
    }
    gather(count);
    store(buffer_.data() + count, Whole{0}, Lanes<W>());
    return buffer_.data();
  }

 private:
  static constexpr int64_t kLongestPeriod = 1024;

  void gather(int64_t count) {
    W* const dst = buffer_.data();
    for (int64_t done = 0, n = 0; done < count; done += n, cursor_.advance(n)) {
      n = std::min(count - done, cursor_.run());
      const ConstRun run = src_.at(cursor_.offset());
      if (run.stride != 0 || run.dtype != dtype_of<W>) {
        load_run(run, n, dst + done);
        continue;
      }
      // One value covers this run, as a bias covers a plane. Runs may be short, so avoid a call.
      const Lanes<W> value = *static_cast<const W*>(run.data);
      for (Whole at{done}; at.i < done + n; at.i += kLanes<W>) store(dst, at, value);
    }
  }

  alignas(kLine) std::array<W, kLongestPeriod + kMapBlock + kLanes<W>> buffer_;
  ConstRun src_;
  Cursor cursor_;
  int64_t period_ = 0, phase_ = 0;
};

template <class W>
class Mapper {
 public:
  explicit Mapper(const Mapping& mapping)
      : mapping_(mapping),
        loop_(loop_of<W>(mapping.mode)),
        arity_(arity_of(mapping.mode)),
        dst_space_(mapping.walk(mapping.dst.layout)),
        stream_(should_stream(mapping.dst)) {
    for (int i = 0; i < arity_; ++i) {
      const std::optional<ConstTensorND>& tensor = mapping.operands[i].tensor;
      if (tensor) spaces_[i] = mapping.walk(tensor->layout);
      if (tensor && tensor->data == mapping.dst.data) stream_ = false;
    }
  }

  void run(int64_t begin, int64_t end) const {
    // An operand that the mode lacks has a feed of no elements. GCC would clear an optional one,
    // buffer and all.
    const auto feed = [&](int i) {
      return Feed<W>(mapping_.operands[i], spaces_[i], begin, i < arity_ ? end : begin);
    };
    std::array<Feed<W>, 3> feeds = {feed(0), feed(1), feed(2)};
    alignas(kLine) std::array<W, kMapBlock> results;
    const Run whole = run_of(mapping_.dst, dst_space_.inner_stride());
    const bool only_casts = mapping_.mode == Elemwise::Mode::identity;
    Cursor cursor(dst_space_, begin);
    for (int64_t left = end - begin, count = 0; left > 0; left -= count) {
      const Run dst = whole.at(cursor.offset());
      count = std::min(left, block_at(dst, cursor.run()));
      const auto next = [&](int i) { return i < arity_ ? feeds[i].next(count) : nullptr; };
      W* const direct = dst.as<W>();
      if (direct != nullptr && count <= cursor.run() && count % kLanes<W> == 0) {
        const bool lines = (address_of(direct) | count * sizeof(W)) % kLine == 0;
        if (!only_casts || !feeds[0].cast_into(direct, count, stream_)) {
          loop_(next(0), next(1), next(2), count, direct, stream_ && lines);
        }
        cursor.advance(count);
        continue;
      }
      const W* const values = only_casts ? next(0) : results.data();
      if (!only_casts) loop_(next(0), next(1), next(2), count, results.data(), false);
      for (int64_t done = 0, n = 0; done < count; done += n, cursor.advance(n)) {
        n = std::min(count - done, cursor.run());
        store_run(values + done, n, whole.at(cursor.offset()), stream_);
      }
    }
    if (stream_) hwy::FlushStream();
  }

 private:
  /// The size of the block that starts at `dst`, where `run` evenly spaced elements remain. If dst
  /// has short runs, a block takes several. Otherwise it stays within one, and when streaming it is
  /// cut at cache lines, since only whole lines are streamed.
  int64_t block_at(const Run& dst, int64_t run) const {
    if (dst_space_.inner_extent() < kMapBlock / 4) return kMapBlock;
    if (!stream_) return std::min(run, kMapBlock);
    const int64_t size = mapping_.dst.layout.element_size();
    const int64_t head = bytes_to_alignment(dst.data, kLine) / size;
    if (head > 0 || run * size < kLine) return head > 0 ? std::min(run, head) : run;
    return std::min(run - run % (kLine / size), kMapBlock);
  }

  const Mapping& mapping_;
  ModeLoop<W> loop_;
  int arity_;
  std::array<Strided, 3> spaces_;
  Strided dst_space_;
  bool stream_;
};

}  // namespace

void map(const Device& device, const Mapping& mapping) {
  if (mapping.dst.layout.empty()) return;
  visit_compute(mapping.compute, [&]<class W>(W) {
    const Mapper<W> mapper(mapping);
    parallel_for(device, mapping.dst.layout.numel(), kTaskBytes / sizeof(W),
                 [&](int64_t begin, int64_t end) { mapper.run(begin, end); });
  });
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
