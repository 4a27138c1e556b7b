#include "x86/engines/stencil/staging.h"

#include "x86/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// The pixels first..end-1 along an axis of an image. Pixel `first` is number `skipped` of the
/// piece.
struct Span {
  int64_t first, end, skipped;

  int64_t size() const { return end - first; }

  static Span read_by(const StencilAxis& axis, int64_t cell, int64_t cells) {
    const int64_t start = cell * axis.step + axis.lowest;
    const int64_t first = std::max<int64_t>(start, 0);
    return {first, std::max(first, std::min(start + axis.reach(cells), axis.input)), first - start};
  }

  static Span written_by(const StencilAxis& axis, int64_t cell, int64_t cells) {
    return {cell * axis.phases, std::min((cell + cells) * axis.phases, axis.output), 0};
  }
};

/// Runs of `count` elements: `rows` by `columns` of them, at these distances in an image.
struct Block {
  int64_t offset, rows, row_apart, columns, column_apart, count;
};

/// The part of an image that a piece covers, in its channels or in one plane.
Block block_of(const StencilPlan& plan, const StencilPiece& at, Span ys, Span xs, int64_t height,
               int64_t width, int64_t together, int64_t in_group) {
  const int64_t channels = plan.sliding.groups * together;
  const int64_t pixel = ys.first * width + xs.first;
  if (!plan.is_across()) {
    const int64_t plane = at.sample * channels + at.block * together + in_group;
    return {plane * height * width + pixel, ys.size(), width, 1, 0, xs.size()};
  }
  const int64_t channel = at.block * plan.block_lanes;
  const int64_t count = std::min(plan.block_lanes, channels - channel);
  if (plan.lanes == StencilLanes::turned_channels)
    return {pixel * count, ys.size(), width * count, xs.size(), count, count};
  return {(at.sample * height * width + pixel) * channels + channel,
          ys.size(),
          width * channels,
          xs.size(),
          channels,
          count};
}

/// Copies each run of a block. Its vectors go `vector_apart` apart, and the last is filled with
/// zeros.
template <class W>
HWY_FLATTEN HWY_NOINLINE void stage_block(const ConstRun& image, const Block block, W* dst,
                                          int64_t row_apart, int64_t column_apart,
                                          int64_t vector_apart) {
  visit_float_computed_as<W>(image.dtype, [&]<class T>(T) {
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t column = 0; column < block.columns; ++column) {
        const T* const from = static_cast<const T*>(image.data) + block.offset +
                              row * block.row_apart + column * block.column_apart;
        W* to = dst + row * row_apart + column * column_apart;
        for_lanes<W>(block.count, [&](auto at) {
          store(std::exchange(to, to + vector_apart), Whole{0}, load(from, at));
        });
      }
    }
  });
}

template <class W>
HWY_FLATTEN HWY_NOINLINE void write_block(const W* src, int64_t row_apart, int64_t column_apart,
                                          Block block, const StencilResult& result) {
  if (block.count == block.column_apart && block.count == column_apart)
    block.count *= std::exchange(block.columns, 1);
  if (block.columns == 1 && block.count == block.row_apart && block.count == row_apart)
    block.count *= std::exchange(block.rows, 1);
  visit_float_computed_as<W>(result.image.dtype, [&]<class T>(T) {
    const auto* const addend = static_cast<const T*>(result.addend);
    const bool has_relu = result.has_relu;
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t column = 0; column < block.columns; ++column) {
        const W* const from = src + row * row_apart + column * column_apart;
        const int64_t offset = block.offset + row * block.row_apart + column * block.column_apart;
        const Sink<T> sink{static_cast<T*>(result.image.data) + offset, result.streams};
        sink.for_lanes(block.count, [=](auto at) {
          const Lanes<W> x =
              addend != nullptr ? load(from, at) + load(addend + offset, at) : load(from, at);
          sink.put(at, has_relu ? relu(x) : x);
        });
      }
    }
  });
}

/// dst[i % ways * apart + i / ways] = src[i], for `count` values of each remainder.
template <class W>
void deal_out(const W* src, int64_t ways, int64_t count, W* dst, int64_t apart) {
  if (ways != 2) return transpose_words(src, ways, count, ways, dst, apart);
  for (int64_t i = 0; i < count; i += kLanes<W>) {
    const auto low = load(src, Whole{2 * i}).v;
    const auto high = load(src, Whole{2 * i + kLanes<W>}).v;
    store(dst, Whole{i}, hn::ConcatEven(Tag<W>(), high, low));
    store(dst + apart, Whole{i}, hn::ConcatOdd(Tag<W>(), high, low));
  }
}

/// The reverse of that.
template <class W>
void interleave(const W* src, int64_t ways, int64_t count, W* dst) {
  if (ways != 2) return transpose_words(src, count, ways, count, dst, ways);
  for (Whole at{0}; at.i < count; at.i += kLanes<W>)
    hn::StoreInterleaved2(load(src, at).v, load(src + count, at).v, Tag<W>(), dst + 2 * at.i);
}

PiecePrefetcher prefetcher_of(const StencilPlan& plan, const ConstRun& image,
                              const StencilPiece& at, Block block, int64_t pixels,
                              int64_t together) {
  if (plan.lanes == StencilLanes::turned_channels) {
    block = {(at.sample * plan.sliding.groups + at.block * plan.block_lanes) * pixels,
             1,
             0,
             1,
             0,
             block.count * pixels};
  }
  if (block.count == block.column_apart) block.count *= std::exchange(block.columns, 1);
  if (block.columns == 1 && block.count == block.row_apart)
    block.count *= std::exchange(block.rows, 1);
  if (!plan.is_across()) {
    block.columns = together;
    block.column_apart = pixels;
  }
  const int64_t size = size_of(image.dtype);
  if (block.rows * block.columns * block.count == 0) return {};
  return {image.at(block.offset).data,
          block.rows,
          block.row_apart * size,
          block.columns,
          block.column_apart * size,
          block.count * size,
          plan.lines()};
}

}  // namespace

PiecePrefetcher prefetcher_of_inputs(const StencilPlan& plan, const ConstRun& image,
                                     const StencilPiece& at) {
  const Block block = block_of(plan, at, Span::read_by(plan.down, at.y, at.rows),
                               Span::read_by(plan.along, at.x, at.columns), plan.down.input,
                               plan.along.input, plan.read_together, 0);
  return prefetcher_of(plan, image, at, block, plan.down.input * plan.along.input,
                       plan.read_together);
}

PiecePrefetcher prefetcher_of_outputs(const StencilPlan& plan, const ConstRun& image,
                                      const StencilPiece& at) {
  const Block block = block_of(plan, at, Span::written_by(plan.down, at.y, at.rows),
                               Span::written_by(plan.along, at.x, at.columns), plan.down.output,
                               plan.along.output, plan.written_together, 0);
  return prefetcher_of(plan, image, at, block, plan.down.output * plan.along.output,
                       plan.written_together);
}

template <class W>
int64_t PieceStaging<W>::spare_for(const StencilPlan& plan) {
  const int64_t pixels =
      std::max(plan.down.input * plan.along.input, plan.down.output * plan.along.output);
  if (plan.lanes == StencilLanes::turned_channels) return room_for(2 * plan.block_lanes * pixels);
  if (plan.is_across()) return 0;
  return std::max(plan.along.step > 1 ? plan.input_plane : 0,
                  plan.along.phases > 1 ? plan.output_room : 0) +
         room_for(kLanes<W>);
}

template <class W>
const W* PieceStaging<W>::turned(const ConstRun& planes, int64_t channels, int64_t pixels) const {
  transpose_words(view_run(planes, channels * pixels, spare_ + channels * pixels), pixels, channels,
                  pixels, spare_, channels);
  return spare_;
}

template <class W>
HWY_NOINLINE void PieceStaging<W>::load_inputs(const ConstRun& image, const StencilPiece& at) {
  const StencilPlan& plan = plan_;
  const Span ys = Span::read_by(plan.down, at.y, at.rows);
  const Span xs = Span::read_by(plan.along, at.x, at.columns);
  const bool deals = !plan.is_across() && plan.along.step > 1;
  if (at.y != padded_y_ || at.x != padded_x_) {
    const int64_t planes = deals ? 1 : plan.input_room / plan.input_plane;
    const int64_t size = plan.is_across() ? plan.vector : 1;
    for (int64_t plane = 0; plane < planes; ++plane) {
      for (int64_t y = 0; y < plan.down.reach(at.rows); ++y) {
        W* const row = (deals ? spare_ : inputs) + plane * plan.input_plane + y * plan.input_row;
        const bool is_filled = y >= ys.skipped && y < ys.skipped + ys.size() && xs.size() > 0;
        std::fill_n(row, is_filled ? xs.skipped * size : plan.input_row, 0);
        if (is_filled) std::fill(row + (xs.skipped + xs.size()) * size, row + plan.input_row, 0);
      }
    }
    padded_y_ = at.y;
    padded_x_ = at.x;
  }
  Block block =
      block_of(plan, at, ys, xs, plan.down.input, plan.along.input, plan.read_together, 0);
  const bool is_empty = ys.size() == 0 || xs.size() == 0;
  if (plan.is_across()) {
    if (is_empty) return;
    ConstRun source = image;
    if (plan.lanes == StencilLanes::turned_channels) {
      const int64_t pixels = plan.down.input * plan.along.input;
      const int64_t plane = at.sample * plan.sliding.groups + at.block * plan.block_lanes;
      source = {turned(image.at(plane * pixels), block.count, pixels), dtype_of<W>};
    }
    return stage_block(source, block,
                       inputs + ys.skipped * plan.input_row + xs.skipped * plan.vector,
                       plan.input_row, plan.vector, plan.input_plane);
  }
  for (int64_t channel = 0; channel < plan.read_together;
       ++channel, block.offset += plan.down.input * plan.along.input) {
    W* const plane = inputs + channel * plan.input_plane;
    // The zeros that fill the last vector of a row land on padding, or on what is staged next.
    if (!is_empty)
      stage_block(image, block, (deals ? spare_ : plane) + ys.skipped * plan.input_row + xs.skipped,
                  plan.input_row, 0, kLanes<W>);
    for (int64_t y = 0; deals && y < plan.down.reach(at.rows); ++y)
      deal_out(spare_ + y * plan.input_row, plan.along.step, plan.input_phase,
               plane + y * plan.input_row, plan.input_phase);
  }
}

template <class W>
HWY_NOINLINE void PieceStaging<W>::load_outputs(const ConstRun& image, const StencilPiece& at,
                                                int64_t in_group) const {
  const StencilPlan& plan = plan_;
  const Block block = block_of(plan, at, Span::written_by(plan.down, at.y, at.rows),
                               Span::written_by(plan.along, at.x, at.columns), plan.down.output,
                               plan.along.output, plan.written_together, in_group);
  ConstRun source = image;
  if (plan.lanes == StencilLanes::turned_channels) {
    const int64_t pixels = plan.down.output * plan.along.output;
    const int64_t plane = at.sample * plan.sliding.groups + at.block * plan.block_lanes;
    source = {turned(image.at(plane * pixels), block.count, pixels), dtype_of<W>};
  }
  stage_block(source, block, outputs, plan.output_row, plan.block_lanes, kLanes<W>);
}

template <class W>
HWY_NOINLINE void PieceStaging<W>::store_outputs(const StencilResult& result,
                                                 const StencilPiece& at, int64_t in_group) const {
  const StencilPlan& plan = plan_;
  const Block block = block_of(plan, at, Span::written_by(plan.down, at.y, at.rows),
                               Span::written_by(plan.along, at.x, at.columns), plan.down.output,
                               plan.along.output, plan.written_together, in_group);
  if (plan.lanes == StencilLanes::turned_channels) {
    const int64_t pixels = plan.down.output * plan.along.output;
    const int64_t plane = at.sample * plan.sliding.groups + at.block * plan.block_lanes;
    const bool rows_adjoin = plan.output_row == block.columns * plan.block_lanes;
    const int64_t together = rows_adjoin ? block.rows : 1;
    for (int64_t row = 0; row < block.rows; row += together) {
      transpose_words(outputs + row * plan.output_row, plan.block_lanes, together * block.columns,
                      block.count, spare_ + row * block.columns, pixels);
    }
    return write_block(spare_, 0, 0, {plane * pixels, 1, 0, 1, 0, block.count * pixels}, result);
  }
  const bool interleaves = !plan.is_across() && plan.along.phases > 1;
  for (int64_t row = 0; interleaves && row < block.rows; ++row)
    interleave(outputs + row * plan.output_row, plan.along.phases, plan.output_phase,
               spare_ + row * plan.output_row);
  write_block(interleaves ? spare_ : outputs, plan.output_row, plan.block_lanes, block, result);
}

template class PieceStaging<float>;
template class PieceStaging<double>;

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
