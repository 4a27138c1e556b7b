#include "common/ops/sparse/moe_combine.h"
#include "x86/ops/sparse/dots.h"
#include "x86/simd/index_range.h"

// A task is some tokens, and each row of a result is written by one thread. Going forward, a token
// reads its rows side by side, and fetches those of the next. Going backward, a token takes its dot
// products with those rows, and writes their gradients while its own is in the cache.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

template <class T, class W = Wide<T>>
HWY_FLATTEN void combine_rows(const Call<MoeCombine>& call, int64_t begin, int64_t end) {
  constexpr int64_t kAtOnce = 16;
  const IndexArray places(call.in.places);
  const ConstFloatArray gates(call.in.gates);
  const T* const src = call.in.src.as<T>();
  const Sink<T> dst = sink_of<T>(call.out.dst);
  const int64_t k = call.problem.k;
  const int64_t width = call.problem.width;
  for (int64_t token = begin; token < end; ++token) {
    // The first few rows and gates are looked up once. Hardly any model has more.
    std::array<const T*, kAtOnce> rows;
    std::array<W, kAtOnce> factors;
    std::array<const T*, kAtOnce> next_rows;
    const int64_t known = std::min(k, kAtOnce);
    for (int64_t j = 0; j < known; ++j) {
      rows[j] = src + places[token * k + j] * width;
      next_rows[j] = src + places[std::min(token + 1, end - 1) * k + j] * width;
      factors[j] = gates.get<W>(token * k + j, 1);
    }
    const Sink<T> out = dst + token * width;
    out.for_lanes(width, [&](auto at) {
      Lanes<W> sum{};
      for (int64_t j = 0; j < known; ++j) {
        prefetch_to_second_level(next_rows[j] + at.i);
        sum = fma(load(rows[j], at), factors[j], sum);
      }
      for (int64_t i = token * k + known; i < (token + 1) * k; ++i)
        sum = fma(load(src + places[i] * width, at), gates.get<W>(i, 1), sum);
      out.put(at, sum);
    });
  }
  hwy::FlushStream();
}

void moe_combine(const Call<MoeCombine>& call) {
  const Combining& problem = call.problem;
  check_positions(call.device, problem.place_rule, call.in.places,
                  [&] { clear(call.device, call.out.dst); });
  if (call.out.dst.layout.empty()) return;
  visit_float(problem.dtype, [&]<class T>(T) {
    parallel_for(
        call.device, problem.tokens,
        even_chunk(call.device, problem.tokens, (problem.k + 1) * problem.width * sizeof(T)),
        [&](int64_t begin, int64_t end) { combine_rows<T>(call, begin, end); });
  });
}

template <class T, class W = Wide<T>>
class CombineGradients {
 public:
  explicit CombineGradients(const Call<MoeCombineBackward>& call)
      : call_(call),
        places_(call.in.places),
        tokens_(call.in.tokens),
        grad_src_(sink_of<T>(call.out.grad_src)),
        k_(call.problem.k),
        width_(call.problem.width) {}

  HWY_FLATTEN void take_tokens(int64_t begin, int64_t end) const {
    const FloatArray grad_gates(call_.out.grad_gates);
    for (int64_t token = begin; token < end; ++token) {
      for (int64_t first = token * k_, last = first + k_ - 1; first <= last; first += 4) {
        std::array<const T*, 4> rows;
        for (int64_t i = 0; i < 4; ++i) rows[i] = src_row(std::min(first + i, last));
        const auto dots = four_dots(grad_of(token), rows, width_);
        for (int64_t i = first; i < first + 4 && i <= last; ++i) {
          grad_gates.set(i, dots[i - first]);
          if (tokens_[places_[i]] == token)
            write_row(places_[i], src_row(std::min(i + std::min<int64_t>(k_, 4), end * k_ - 1)));
        }
      }
    }
    hwy::FlushStream();
  }

  /// Writes the rows that their token does not use. After MoeRoute there are none.
  void take_unused_rows(int64_t begin, int64_t end) const {
    for (int64_t row = begin; row < end; ++row) {
      bool is_used = false;
      for (int64_t i = tokens_[row] * k_, stop = i + k_; i < stop; ++i)
        is_used |= places_[i] == row;
      if (!is_used) write_row(row, call_.in.src.as<T>());
    }
    hwy::FlushStream();
  }

 private:
  const T* grad_of(int64_t token) const { return call_.in.grad_dst.as<T>() + token * width_; }
  const T* src_row(int64_t choice) const { return call_.in.src.as<T>() + places_[choice] * width_; }

  /// Meanwhile it fetches `next`, a row that is about to be read.
  HWY_NOINLINE HWY_FLATTEN void write_row(int64_t row, const T* next) const {
    const W gate = gate_of<W>(row, tokens_[row], k_, places_, call_.in.gates);
    const Sink<T> out = grad_src_ + row * width_;
    out.for_lanes(width_, [=, grad = grad_of(tokens_[row])](auto at) {
      prefetch_to_second_level(next + at.i);
      out.put(at, load(grad, at) * gate);
    });
  }

  const Call<MoeCombineBackward>& call_;
  IndexArray places_, tokens_;
  Sink<T> grad_src_;
  int64_t k_, width_;
};

void moe_combine_backward(const Call<MoeCombineBackward>& call) {
  const Problem<MoeCombineBackward>& problem = call.problem;
  const Device& device = call.device;
  const auto clear_both = [&] {
    clear(device, call.out.grad_src);
    clear(device, call.out.grad_gates);
  };
  check_positions(device, problem.place_rule, call.in.places, clear_both);
  check_positions(device, problem.token_rule, call.in.tokens, clear_both);
  if (call.out.grad_src.layout.empty()) return clear_both();
  visit_float(problem.dtype, [&]<class T>(T) {
    const CombineGradients<T> gradients(call);
    const int64_t bytes = (2 * problem.k + 1) * (problem.width * sizeof(T) + kLine);
    parallel_for(device, problem.tokens, even_chunk(device, problem.tokens, bytes),
                 [&](int64_t begin, int64_t end) { gradients.take_tokens(begin, end); });
    parallel_for(device, problem.rows, even_chunk(device, problem.rows, 8 * (problem.k + 1)),
                 [&](int64_t begin, int64_t end) { gradients.take_unused_rows(begin, end); });
  });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<MoeCombine> kernel_table<MoeCombine, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<MoeCombine> kTable[] = {
      {.name = "x86.rows", .packing = kCombiningPacking, .run = x86::simd::moe_combine}};
  return kTable;
}

template <>
KernelTable<MoeCombineBackward> kernel_table<MoeCombineBackward, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<MoeCombineBackward> kTable[] = {
      {.name = "x86.rows", .packing = kCombiningPacking, .run = x86::simd::moe_combine_backward}};
  return kTable;
}

}  // namespace tenon::detail
