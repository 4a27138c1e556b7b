#include "common/ops/attention/rope.h"

#include "x86/simd/casts.h"

// Rope reads and writes each vector once, so it is bound by memory. It takes the vectors in the
// order in which they lie in dst. The tables are small, and stay in the cache.
//
// Where a pair is split between the halves of a vector, whole registers of x and of y are turned
// together. Where it is interleaved, a register holds both, and is multiplied by cosines that are
// each repeated twice. A copy of it with the two of each pair swapped is multiplied by the sines.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Half a vector from a table, with each element in two neighbouring lanes.
template <class C, class At>
HWY_INLINE Lanes<Wide<C>> load_doubled(const C* table, At at) {
  using W = Wide<C>;
  const Tag<W> d;
  const hn::RebindToSigned<Tag<W>> di;
  Vec<W> half;
  if constexpr (std::is_same_v<At, Part>) {
    half = load(table, Part{at.i / 2, at.count / 2}).v;
  } else {
    half = hn::ZeroExtendVector(d, load_wide(hn::Half<Tag<W>>(), table + at.i / 2));
  }
  return hn::TableLookupLanes(half, hn::IndicesFromVec(d, hn::ShiftRight<1>(hn::Iota(di, 0))));
}

/// Turns vectors of T by tables of C.
template <class T, class C>
class Rotation {
 public:
  explicit Rotation(const Call<Rope>& call)
      : call_(call),
        dst_(sink_of<T>(call.out.dst, call.in.src.data)),
        pairs_(call.problem.pairs),
        sign_(call.param.inverse ? -1 : 1) {}

  HWY_FLATTEN void turn(int64_t begin, int64_t end) const {
    const Problem<Rope>& problem = call_.problem;
    const InputsOf<Rope>& in = call_.in;
    const IndexArray positions = in.positions ? IndexArray(*in.positions) : IndexArray();
    const bool interleaved = call_.param.interleaved;
    Cursor from(problem.of_src, begin);
    Cursor to(problem.of_dst, begin);
    Cursor when(problem.of_positions, begin);
    for (int64_t run = 0; begin < end; begin += run) {
      run = std::min({end - begin, from.run(), to.run(), when.run()});
      const int64_t src_step = problem.of_src.inner_stride();
      const int64_t dst_step = problem.of_dst.inner_stride();
      const int64_t time_step = problem.of_positions.inner_stride();
      for (int64_t i = 0; i < run; ++i) {
        const T* const src = in.src.as<T>() + from.offset() + i * src_step;
        const Sink<T> dst = dst_ + (to.offset() + i * dst_step);
        const int64_t time = when.offset() + i * time_step;
        const int64_t position = in.positions ? positions[time] : time;
        prefetch_ahead(src, problem.dim);
        int64_t turned = 0;
        if (is_inside(position, problem.table_rows)) {
          const C* const cos = in.cos.as<C>() + position * pairs_;
          const C* const sin = in.sin.as<C>() + position * pairs_;
          interleaved ? turn_neighbours(src, cos, sin, dst) : turn_halves(src, cos, sin, dst);
          turned = 2 * pairs_;
        }
        if (turned == problem.dim || src == dst.data) continue;
        copy_bytes(src + turned, (problem.dim - turned) * sizeof(T), dst.data + turned,
                   dst.streams);
      }
      for (Cursor* const cursor : {&from, &to, &when}) cursor->advance(run);
    }
    hwy::FlushStream();
  }

 private:
  using W = Wide<T>;

  HWY_INLINE void turn_halves(const T* x, const C* cos, const C* sin, Sink<T> dst) const {
    const T* const y = x + pairs_;
    const Sink<T> second = dst + pairs_;
    const W sign = sign_;
    const auto new_x = [=](auto at) {
      return load(x, at) * load(cos, at) - load(y, at) * (load(sin, at) * sign);
    };
    const auto new_y = [=](auto at) {
      return fma(load(x, at), load(sin, at) * sign, load(y, at) * load(cos, at));
    };
    if (dst.streams) {
      // Two streams of stores in one loop would flush each other's lines half written.
      dst.for_lanes(pairs_, [=](auto at) { dst.put(at, new_x(at)); });
      return second.for_lanes(pairs_, [=](auto at) { second.put(at, new_y(at)); });
    }
    for_lanes<W>(pairs_, [=](auto at) {
      const Lanes<W> first = new_x(at);
      store(second.data, at, new_y(at));
      store(dst.data, at, first);
    });
  }

  HWY_INLINE void turn_neighbours(const T* src, const C* cos, const C* sin, Sink<T> dst) const {
    const Lanes<W> signs = hn::OddEven(Lanes<W>(sign_).v, Lanes<W>(-sign_).v);
    dst.streams = dst.streams && dst.head() % 2 == 0;  // Or a register would start inside a pair.
    dst.for_lanes(2 * pairs_, [=](auto at) {
      const Lanes<W> x = load(src, at);
      const Lanes<W> swapped = hn::Reverse2(Tag<W>(), x.v);
      dst.put(at, fma(swapped, load_doubled(sin, at) * signs, x * load_doubled(cos, at)));
    });
  }

  const Call<Rope>& call_;
  Sink<T> dst_;
  int64_t pairs_;
  W sign_;
};

template <class T, class C>
void rotate(const Call<Rope>& call) {
  const Rotation<T, C> rotation(call);
  const int64_t vectors = call.out.dst.layout.empty() ? 0 : call.problem.of_dst.size;
  parallel_for(call.device, vectors,
               even_chunk(call.device, vectors, 2 * call.problem.dim * sizeof(T) + kLine),
               [&](int64_t begin, int64_t end) { rotation.turn(begin, end); });
}

void rope(const Call<Rope>& call) {
  visit_float(call.problem.dtype, [&]<class T>(T) {
    call.in.cos.layout.dtype() == dtype_of<T> ? rotate<T, T>(call) : rotate<T, Wide<T>>(call);
  });
  if (const std::optional<ConstTensorND>& positions = call.in.positions)
    check_indices(call.problem.rule, IndexArray(*positions), 0, positions->layout.numel());
}

const char* unless_vectors_are_contiguous(const Problem<Rope>& problem) {
  const bool has_gaps = problem.src_stride != 1 || problem.dst_stride != 1;
  return problem.dim <= 1 || !has_gaps ? nullptr : "the vectors are not contiguous";
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Rope> kernel_table<Rope, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Rope> kTable[] = {
      {.name = "x86.vectors",
       .packing = {.contiguous = {"cos", "sin", "positions"}},
       .declines = decline_if<Rope, x86::simd::unless_vectors_are_contiguous>,
       .run = x86::simd::rope},
      {.name = "x86.vectors.packed",
       .packing = {.contiguous = {"src", "cos", "sin", "positions", "dst"}},
       .run = x86::simd::rope}};
  return kTable;
}

}  // namespace tenon::detail
