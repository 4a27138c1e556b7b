#include "x86/engines/stencil/chains.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

constexpr int kMostOutputs = 8;

/// Calls `f(tap, output, input)` for each pair of a tap of the chain and one of kOutputs outputs.
template <int kLength, int kOutputs, class W, class Read, class F>
HWY_INLINE void for_each_pair(const W* inputs, int64_t step, const Read& read, const F& f) {
#pragma GCC unroll 16
  for (int i = 0; i < kOutputs + kLength - 1; ++i, inputs += step) {
    const Lanes<W> input = read(inputs);
#pragma GCC unroll 4
    for (int tap = 0; tap < kLength; ++tap) {
      if (i - tap >= 0 && i - tap < kOutputs) f(tap, i - tap, input);
    }
  }
}

/// Calls `f(length as a constant)`.
template <class F>
HWY_INLINE void visit_length(Chain chain, const F& f) {
  if (chain.length == 3) return f(std::integral_constant<int, 3>());
  if (chain.length == 4) return f(std::integral_constant<int, 4>());
  if (chain.length == 2) return f(std::integral_constant<int, 2>());
  f(std::integral_constant<int, 1>());
}

template <class W, int kOutputs>
HWY_FLATTEN void convolve_block(std::span<const Chain> chains, const W* weights, const W* bias,
                                const OutputLine<W>& line) {
  std::array<Lanes<W>, kOutputs> sums;
#pragma GCC unroll 8
  for (Lanes<W>& sum : sums) sum = load(bias, Whole{0});
  for (const Chain chain : chains) {
    visit_length(chain, [&](auto length) {
      std::array<Lanes<W>, length> own;
#pragma GCC unroll 4
      for (int tap = 0; tap < decltype(length)::value; ++tap, weights += kLanes<W>)
        own[tap] = load(weights, Whole{0});
      for_each_pair<length, kOutputs>(
          line.inputs + chain.offset, line.step, [](const W* at) { return load(at, Whole{0}); },
          [&](int tap, int j, Lanes<W> input) { sums[j] = fma(own[tap], input, sums[j]); });
    });
  }
  W* const outputs = line.outputs;
  const int64_t step = line.output_step;
#pragma GCC unroll 8
  for (int j = 0; j < kOutputs; ++j) store(outputs, Whole{j * step}, sums[j]);
}

template <class W, int kOutputs>
HWY_FLATTEN void correlate_block(std::span<const Chain> chains, W* sums,
                                 const OutputLine<W>& given) {
  const OutputLine<W> line = given;  // A local, which the stores cannot alias.
  std::array<Lanes<W>, kOutputs> outputs;
#pragma GCC unroll 8
  for (int j = 0; j < kOutputs; ++j) outputs[j] = load(line.outputs, Whole{j * line.output_step});
  // The spare lanes read pixels that are not theirs, and even 0 times a NaN there would show.
  const auto mask = hn::FirstN(Tag<W>(), line.lanes);
  const auto read = [&](const W* at) -> Lanes<W> {
    return hn::IfThenElseZero(mask, load(at, Whole{0}).v);
  };
  for (const Chain chain : chains) {
    visit_length(chain, [&](auto length) {
      std::array<Lanes<W>, length> own;
#pragma GCC unroll 4
      for (int tap = 0; tap < decltype(length)::value; ++tap)
        own[tap] = load(sums, Whole{tap * kLanes<W>});
      for_each_pair<length, kOutputs>(
          line.inputs + chain.offset, line.step, read,
          [&](int tap, int j, Lanes<W> input) { own[tap] = fma(outputs[j], input, own[tap]); });
#pragma GCC unroll 4
      for (int tap = 0; tap < decltype(length)::value; ++tap, sums += kLanes<W>)
        store(sums, Whole{0}, own[tap]);
    });
  }
}

/// Calls `f(size, the line from there on)` for blocks that cover a line. A small last block would
/// wait for its own results, so the last two share their outputs evenly.
template <class W, class F>
HWY_INLINE void for_each_block(OutputLine<W> line, const F& f) {
  for (int64_t left = line.count; left > 0;) {
    const int64_t size = left <= kMostOutputs ? left : std::min<int64_t>(left / 2, kMostOutputs);
    f(size, line);
    left -= size;
    line.inputs += size * line.step;
    line.outputs += size * line.output_step;
  }
}

}  // namespace

template <class W>
void convolve_line(std::span<const Chain> chains, const W* weights, const W* bias,
                   const OutputLine<W>& line) {
  static constexpr auto kBlocks = []<size_t... kI>(std::index_sequence<kI...>) {
    return std::array{convolve_block<W, kI + 1>...};
  }
  (std::make_index_sequence<kMostOutputs>());
  for_each_block(line, [&](int64_t size, const OutputLine<W>& rest) {
    kBlocks[size - 1](chains, weights, bias, rest);
  });
}

template <class W>
void correlate_line(std::span<const Chain> chains, W* sums, const OutputLine<W>& line) {
  static constexpr auto kBlocks = []<size_t... kI>(std::index_sequence<kI...>) {
    return std::array{correlate_block<W, kI + 1>...};
  }
  (std::make_index_sequence<kMostOutputs>());
  for_each_block(line, [&](int64_t size, const OutputLine<W>& rest) {
    kBlocks[size - 1](chains, sums, rest);
  });
}

template void convolve_line(std::span<const Chain>, const float*, const float*,
                            const OutputLine<float>&);
template void correlate_line(std::span<const Chain>, float*, const OutputLine<float>&);
template void convolve_line(std::span<const Chain>, const double*, const double*,
                            const OutputLine<double>&);
template void correlate_line(std::span<const Chain>, double*, const OutputLine<double>&);

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
