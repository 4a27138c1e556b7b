#include "x86/engines/stencil/stencil_plan.h"

#include "common/plans/spatial.h"
#include "x86/engines/tiles/tiles.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

StencilAxis::StencilAxis(const ConvolutionForm& form, int axis)
    : input(form.src().shape()[2 + axis]),
      output(form.dst().shape()[2 + axis]),
      taps(form.weight().shape()[2 + axis]),
      dilation(taps == 1 ? 1 : form.sliding.dilation[axis]),
      before(form.sliding.before[axis]),
      is_reversed(form.direction == Direction::data),
      phases(is_reversed ? form.sliding.stride[axis] : 1),
      step(is_reversed ? 1 : form.sliding.stride[axis]),
      lowest(-before),
      spread((taps - 1) * dilation),
      period(form.sliding.stride[axis] == 1 ? dilation : 1) {
  if (is_reversed) {
    std::swap(input, output);
    const int64_t least = before - spread;
    lowest = least >= 0 ? least / phases : -(-least / phases);
    spread = (before + phases - 1) / phases - lowest;
  }
  cells = ceil_div(output, phases);
}

std::optional<int64_t> StencilAxis::shift(int64_t phase, int64_t tap) const {
  if (!is_reversed) return tap * dilation;
  const int64_t distance = phase + before - tap * dilation;
  return distance % phases == 0 ? std::optional(distance / phases - lowest) : std::nullopt;
}

StencilPlan::StencilPlan(const Convolving& problem, int64_t its_vector)
    : ConvolutionForm(problem),
      down(*this, 0),
      along(*this, 1),
      vector(its_vector),
      lanes(StencilLanes::pixels),
      blocks(sliding.groups),
      read_together(weight().shape()[1]),
      written_together(weight().shape()[0] / sliding.groups) {
  if (direction == Direction::data) std::swap(read_together, written_together);
  const bool is_depthwise = read_together == 1 && written_together == 1 && 2 * blocks >= vector;
  const bool is_small = std::max(down.input * along.input, down.output * along.output) <= 16 * 16;
  if (is_depthwise && is_channels_last(src())) {
    lanes = StencilLanes::channels;
  } else if (is_depthwise && is_small) {
    lanes = StencilLanes::turned_channels;
  }
  if (is_across()) {
    block_lanes = share_of(blocks, (lanes == StencilLanes::channels ? 64 : 16), vector);
    blocks = ceil_div(blocks, block_lanes);
  }
  cut_into_pieces();
  choose_layouts(problem);
}

void StencilPlan::cut_into_pieces() {
  // What a piece reads and writes is sized for the second-level cache or, for planes, the first.
  const int64_t channels = is_across() ? block_lanes : read_together;
  const int64_t pixels =
      lanes == StencilLanes::turned_channels ? INT32_MAX : (is_across() ? 32768 : 6144) / channels;
  const int64_t widest = down.cells == 1 ? pixels : is_across() ? 32 : 256;
  const int64_t widening = std::max(along.step, along.phases);
  along.piece = std::min(along.cells, share_of(along.cells,
                                               lanes == StencilLanes::turned_channels
                                                   ? pixels
                                                   : std::max(widest / widening, vector),
                                               is_across() ? 1 : vector));
  const int64_t per_row = along.reach(along.piece) * std::max(down.step, phases());
  down.piece = share_of(down.cells, std::max({pixels / per_row, down.spread, int64_t{8}}), 1);
  for (StencilAxis* axis : {&down, &along}) axis->pieces = ceil_div(axis->cells, axis->piece);

  if (is_across()) {
    input_row = along.reach(along.piece) * vector;
    output_row = along.piece * along.phases * block_lanes;
    line_step = along.period * along.step * vector;
  } else {
    output_phase = ceil_div(along.piece, vector) * vector;
    input_phase = output_phase + ceil_div(along.spread / along.step, vector) * vector;
    input_row = along.step * input_phase;
    output_row = along.phases * output_phase;
    line_step = down.cells == 1 ? vector : down.period * down.step * input_row;
  }
  input_plane = room_for(down.reach(down.piece) * input_row + vector) | kLine / sizeof(float);
  input_room = (is_across() ? block_lanes / vector : read_together) * input_plane;
  output_room = room_for(down.piece * down.phases * output_row);
}

/// The images keep their dtype, and usually their layout too.
void StencilPlan::choose_layouts(const Convolving& problem) {
  const DType wide = wide_dtype(problem.dtype());
  const auto arranged = [&](const TensorLayout& image, DType dtype) {
    return lanes == StencilLanes::channels ? channels_last(image.shape(), dtype)
                                           : TensorLayout(image.shape(), dtype);
  };
  whole.left = arranged(whole.left, problem.dtype());
  if (direction == Direction::filter) {
    whole.right = arranged(whole.right, problem.dtype());
  } else {
    whole.adds_bias = problem.bias && problem.bias->layout.is_contiguous();
    whole.adds_addend =
        problem.addend &&
        problem.addend->layout.is_equivalent(arranged(whole.result, whole.result.dtype())) &&
        (!problem.bias || whole.adds_bias);
    whole.result =
        arranged(whole.result, result_dtype(problem, whole.adds_bias, whole.adds_addend));
    whole.applies_relu = may_apply_relu(problem, whole);
  }
  const Shape shape = weight().shape();
  weight_in(whole) = is_across() ? channels_innermost(shape, wide) : TensorLayout(shape, wide);
}

StencilPiece StencilPlan::piece(int64_t number, int64_t block) const {
  const int64_t y = number / along.pieces % down.pieces * down.piece;
  const int64_t x = number % along.pieces * along.piece;
  return {number / along.pieces / down.pieces,   block, y, x, std::min(down.piece, down.cells - y),
          std::min(along.piece, along.cells - x)};
}

int64_t StencilPlan::lines() const {
  if (is_across()) return phases() * block_lanes / vector * down.piece * along.period;
  return phases() * written_together * (down.cells == 1 ? 1 : output_phase / vector * down.period);
}

int64_t StencilPlan::first_weight(int64_t output_channel) const {
  if (is_across()) return output_channel;
  if (direction != Direction::data) return output_channel * taps();
  const int64_t in_group = output_channel % written_together;
  return (output_channel - in_group) * taps() + in_group * down.taps * along.taps;
}

void StencilPlan::list_chains(Chain* chains, int64_t* weights, Start* starts,
                              SpareTap* spare) const {
  const int64_t window = down.taps * along.taps;
  const int64_t channel_apart = direction == Direction::data ? written_together * window : window;
  Start next{0, 0};
  for (int64_t phase = 0; phase < phases(); ++phase) {
    starts[phase] = next;
    SpareTap* end = spare;
    for (int64_t tap = 0; tap < window; ++tap) {
      const std::optional<int64_t> y = down.shift(phase / along.phases, tap / along.taps);
      const std::optional<int64_t> x = along.shift(phase % along.phases, tap % along.taps);
      for (int64_t channel = 0; y && x && channel < read_together; ++channel) {
        const int64_t column =
            is_across() ? *x * vector : *x % along.step * input_phase + *x / along.step;
        *end++ = {channel * input_plane + *y * input_row + column,
                  is_across() ? tap * sliding.groups : channel * channel_apart + tap};
      }
    }
    // This order puts the taps that are whole steps apart next to one another.
    std::sort(spare, end, [&](const SpareTap& a, const SpareTap& b) {
      return std::pair(a.offset % line_step, a.offset) < std::pair(b.offset % line_step, b.offset);
    });
    for (const SpareTap* tap = spare; tap < end;) {
      int64_t length = 1;
      while (tap + length < end && tap[length].offset == tap->offset + length * line_step) ++length;
      length = ceil_div(length, ceil_div(length, kLongestChain));
      chains[next.chain++] = {static_cast<int32_t>(tap->offset), static_cast<int32_t>(length)};
      for (; length > 0; --length) weights[next.tap++] = tap++->weight;
    }
  }
  starts[phases()] = next;
}

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
