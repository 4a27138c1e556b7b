#include "x86/engines/stencil/pixelwise.h"

#include "common/plans/index_rule.h"
#include "common/plans/spatial.h"
#include "x86/engines/map/map.h"
#include "x86/engines/tiles/partial_sums.h"
#include "x86/simd/casts.h"
#include "x86/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

constexpr int64_t kMostTaps = 9;
/// This many pixels of a row are taken through a group of channels at once, so that the weights and
/// the pixels that they share stay in the first-level cache.
constexpr int64_t kPixelsAtOnce = 8;

/// Where a tap's pixel of the input lies, and its weights, in elements.
struct PixelTap {
  int64_t input, weight;
};

/// The taps that reach one coordinate of the output.
class ListedTaps {
 public:
  /// A step along the axis is `input_step` elements of the input, and `weight_step` of the weights.
  HWY_INLINE ListedTaps(const StencilAxis& axis, int64_t at, int64_t input_step,
                        int64_t weight_step) {
    for (int64_t tap = 0; tap < axis.taps; ++tap) {
      int64_t read =
          at * axis.step + (axis.is_reversed ? -1 : 1) * (tap * axis.dilation - axis.before);
      if (axis.phases == 2 ? read % 2 != 0 : axis.phases > 1 && read % axis.phases != 0) continue;
      read = axis.phases == 1 ? read : axis.phases == 2 ? read / 2 : read / axis.phases;
      if (is_inside(read, axis.input)) taps_[size_++] = {read * input_step, tap * weight_step};
    }
  }

  const PixelTap* begin() const { return taps_.data(); }
  const PixelTap* end() const { return taps_.data() + size_; }

 private:
  std::array<PixelTap, kMostTaps> taps_;
  int64_t size_ = 0;
};

namespace {

/// Vector j of a group, counted from the group's start. That makes its offset a constant.
template <class W, class At, size_t kCount>
HWY_INLINE At in_group(const std::array<At, kCount>& group, size_t j) {
  At at = group[j];
  at.i = static_cast<int64_t>(j) * kLanes<W>;
  return at;
}

ConvolutionForm form_for_pixels(const Convolving& problem) {
  ConvolutionForm form(problem);
  const DType wide = wide_dtype(problem.dtype());
  form.adopt_channels_last(problem, problem.dtype());
  // The result of 16-bit images may be f32, or may still need a step in f32.
  if (form.direction != Direction::filter && problem.dtype() != wide) {
    form.whole.adds_bias = problem.bias && problem.bias->layout.is_contiguous();
    form.whole.adds_addend &= !problem.bias || form.whole.adds_bias;
    if (result_dtype(problem, form.whole.adds_bias, form.whole.adds_addend) == wide) {
      form.whole.result = channels_last(form.whole.result.shape(), wide);
      form.whole.adds_addend =
          problem.addend && problem.addend->layout.is_equivalent(form.whole.result);
    }
    form.whole.applies_relu = may_apply_relu(problem, form.whole);
  }
  form.weight_in(form.whole) = channels_innermost(form.weight().shape(), wide);
  return form;
}

}  // namespace

const char* unsuited_to_pixels(const Convolving& problem) {
  const ConvolutionForm form(problem);
  const Shape& weight = form.weight().shape();
  if (problem.is_empty()) return "a tensor is empty";
  if (weight.size() > 4) return "the images have depth";
  if (weight[1] > 1 || weight[0] != form.sliding.groups) return "it is not depthwise";
  if (weight[0] < 32 || !is_channels_last(form.src()))
    return "it is for channels-last images of 32 channels or more";
  if (std::max(form.sliding.stride[0], form.sliding.stride[1]) > 4) return "a stride is over 4";
  return weight[2] * weight[3] > kMostTaps ? "the window has over 9 taps" : nullptr;
}

template <class W>
Pixelwise<W>::Pixelwise(const Convolving& problem, const Device& device, Arena& arena)
    : problem_(problem),
      device_(device),
      form_(form_for_pixels(problem)),
      handover_(problem, form_.whole, arena),
      down_(form_, 0),
      along_(form_, 1),
      channels_(form_.sliding.groups),
      pixels_(form_.dst().shape()[0] * down_.output * along_.output),
      part_(std::clamp<int64_t>(ceil_div(pixels_, 32), 64, 2048)),
      partials_(arena.take<W>(form_.direction == Direction::filter ? ceil_div(pixels_, part_) : 0,
                              form_.weight().numel())),
      bias_(form_.whole.adds_bias ? arena.take<W>(channels_) : nullptr) {}

template <class W>
template <class T>
HWY_FLATTEN HWY_NOINLINE void Pixelwise<W>::convolve_row(const VendorPointers& tensors, int64_t row,
                                                         int64_t first, int64_t end,
                                                         bool streams) const {
  const int64_t channels = channels_;
  const int64_t input_row = along_.input * channels;
  const T* const image =
      static_cast<const T*>(tensors.left) + row / down_.output * down_.input * input_row;
  const auto* const weights = static_cast<const W*>(tensors.right);
  const ListedTaps rows(down_, row % down_.output, input_row, along_.taps * channels);
  const bool has_relu = form_.whole.applies_relu;
  // Each row of the input is fetched while the row of the output before its first use is computed.
  const int64_t ahead = down_.output > 1 ? down_.step * input_row * int64_t{sizeof(T)} : 4096;
  const int64_t newest =
      rows.begin() == rows.end() ? 0 : std::max(rows.begin()->input, rows.end()[-1].input);
  const bool writes_wide = form_.whole.result.dtype() == dtype_of<W>;
  for (int64_t start = first; start < end; start += kPixelsAtOnce) {
    const int64_t pixels = std::min(kPixelsAtOnce, end - start);
    std::array<std::array<PixelTap, kMostTaps>, kPixelsAtOnce> taps;
    std::array<int64_t, kPixelsAtOnce> counts{};
    for (int64_t x = 0; x < pixels; ++x) {
      for (const PixelTap& column : ListedTaps(along_, start + x, channels, channels)) {
        for (const PixelTap& line : rows)
          taps[x][counts[x]++] = {line.input + column.input, line.weight + column.weight};
      }
    }
    int64_t fetched =
        (newest + start * along_.step / along_.phases * channels) * int64_t{sizeof(T)} + ahead;
    for_lane_groups<W, 8>(channels, [&]<class At, size_t kCount>(std::array<At, kCount> group) {
      const int64_t channel = group[0].i;
      const int64_t fetched_each =
          along_.step * int64_t{kCount * kLanes<W> * sizeof(T)} >> (along_.phases > 1 ? 1 : 0);
      for (int64_t x = 0; x < pixels; ++x, fetched += fetched_each) {
        for (int64_t y = 0; y < down_.step; ++y) {
          for (int64_t byte = 0; byte < fetched_each; byte += kLine)
            prefetch_to_second_level(image, fetched + byte - y * input_row * int64_t{sizeof(T)});
        }
        std::array<Lanes<W>, kCount> sums;
        for (size_t j = 0; j < kCount; ++j)
          sums[j] = bias_ != nullptr ? load(bias_, group[j]) : Lanes<W>();
        for (const PixelTap& tap : std::span(taps[x].data(), counts[x])) {
          const T* const input = image + (tap.input + channel);
          const W* const weight = weights + (tap.weight + channel);
          for (size_t j = 0; j < kCount; ++j)
            sums[j] = fma(load(input, in_group<W>(group, j)), load(weight, in_group<W>(group, j)),
                          sums[j]);
        }
        const int64_t offset = (row * along_.output + start + x) * channels + channel;
        const auto write = [&]<class Out>(Out* result, const Out* addend) {
          for (size_t j = 0; j < kCount; ++j) {
            At at = in_group<W>(group, j);
            if constexpr (std::is_same_v<At, Whole>) at.streams = streams;
            const Lanes<W> sum = addend != nullptr ? sums[j] + load(addend + offset, at) : sums[j];
            Sink<Out>{result + offset}.put(at, has_relu ? relu(sum) : sum);
          }
        };
        if (kIsHalf<T> && writes_wide) {
          write(static_cast<W*>(tensors.result), static_cast<const W*>(tensors.addend));
        } else {
          write(static_cast<T*>(tensors.result), static_cast<const T*>(tensors.addend));
        }
      }
    });
  }
}

template <class W>
template <class T>
HWY_FLATTEN HWY_NOINLINE void Pixelwise<W>::correlate_row(const VendorPointers& tensors,
                                                          int64_t row, int64_t first, int64_t end,
                                                          W* sums) const {
  const int64_t channels = channels_;
  const int64_t input_row = along_.input * channels;
  const int64_t step = along_.step * channels;
  const T* const image =
      static_cast<const T*>(tensors.right) + row / down_.output * down_.input * input_row;
  const T* const gradient = static_cast<const T*>(tensors.left) + row * along_.output * channels;
  const ListedTaps rows(down_, row % down_.output, input_row, along_.taps * channels);
  for (int64_t start = first; start < end; start += kPixelsAtOnce) {
    const int64_t stop = std::min(start + kPixelsAtOnce, end);
    for_lane_groups<W, 8>(channels, [&]<class At, size_t kCount>(std::array<At, kCount> group) {
      const int64_t channel = group[0].i;
      for (int64_t tap = 0; tap < along_.taps; ++tap) {
        const int64_t shift = tap * along_.dilation - along_.before;
        int64_t from = start;
        int64_t to = stop;
        while (from < to && from * along_.step + shift < 0) ++from;
        while (from < to && (to - 1) * along_.step + shift >= along_.input) --to;
        for (const PixelTap& line : rows) {
          // The first tap fetches the next pixels of the gradient, and each other those of its
          // input.
          const bool is_first = &line == rows.begin() && tap == 0;
          const int64_t ahead = (is_first ? channels : step) * kPixelsAtOnce * int64_t{sizeof(T)};
          std::array<Lanes<W>, kCount> terms;
          for (size_t j = 0; j < kCount; ++j) terms[j] = Lanes<W>();
          for (int64_t x = from; x < to; ++x) {
            const T* const input = image + (line.input + shift * channels + x * step + channel);
            const T* const output = gradient + (x * channels + channel);
            for (int64_t byte = 0; byte < int64_t{kCount * kLanes<W> * sizeof(T)}; byte += kLine)
              prefetch_to_second_level(is_first ? output : input, ahead + byte);
            for (size_t j = 0; j < kCount; ++j)
              terms[j] = fma(load(input, in_group<W>(group, j)),
                             load(output, in_group<W>(group, j)), terms[j]);
          }
          W* const own = sums + line.weight + tap * channels;
          for (size_t j = 0; j < kCount; ++j) store(own, group[j], load(own, group[j]) + terms[j]);
        }
      }
    });
  }
}

template <class W>
template <class F>
void Pixelwise<W>::for_each_row(int64_t begin, int64_t end, const F& f) const {
  for (int64_t row = begin / along_.output; row * along_.output < end; ++row) {
    const int64_t start = row * along_.output;
    f(row, std::max<int64_t>(begin - start, 0), std::min(end - start, along_.output));
  }
}

template <class W>
void Pixelwise<W>::run() const {
  handover_.run(device_, map, [&] {
    const VendorPointers tensors = handover_.pointers();
    const int64_t cost = channels_ * 4 * int64_t{sizeof(W)};
    const int64_t size = form_.weight().numel();
    const int64_t parts = ceil_div(pixels_, part_);
    visit_float_computed_as<W>(problem_.dtype(), [&]<class T>(T) {
      if (form_.direction == Direction::filter) {
        parallel_for(device_, parts, even_chunk(device_, parts, part_ * cost),
                     [&](int64_t begin, int64_t end) {
                       for (int64_t part = begin; part < end; ++part) {
                         std::fill_n(partials_ + part * size, size, 0);
                         for_each_row(part * part_, std::min((part + 1) * part_, pixels_),
                                      [&](int64_t row, int64_t first, int64_t last) {
                                        correlate_row<T>(tensors, row, first, last,
                                                         partials_ + part * size);
                                      });
                       }
                     });
        return add_parts(device_, partials_, parts, size, static_cast<W*>(tensors.result));
      }
      if (bias_ != nullptr) load_run(run_of(*problem_.bias), channels_, bias_);
      // Only whole cache lines may be streamed.
      const TensorLayout& layout = form_.whole.result;
      const bool streams =
          should_stream(layout.span_bytes()) && tensors.addend != tensors.result &&
          (address_of(tensors.result) | channels_ * layout.element_size()) % kLine == 0;
      parallel_for(device_, pixels_, even_chunk(device_, pixels_, cost),
                   [&](int64_t begin, int64_t end) {
                     for_each_row(begin, end, [&](int64_t row, int64_t first, int64_t last) {
                       convolve_row<T>(tensors, row, first, last, streams);
                     });
                     if (streams) hwy::FlushStream();
                   });
    });
  });
}

template class Pixelwise<float>;
template class Pixelwise<double>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
