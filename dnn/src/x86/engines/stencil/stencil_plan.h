#pragma once

#include "common/plans/convolving.h"
#include "x86/engines/stencil/chains.h"

// The geometry of the stencil engine (see stencil.h): how the images are cut into pieces, and where
// the pixels of a piece lie in a worker's scratch memory.
//
// Every direction moves a window over one image, called the input, and has an output for each place
// of the window. For the gradient of src, the input is grad_dst and the output is grad_src. For the
// gradient of the filters, both are given. With a stride, only some taps reach a given pixel of
// grad_src, and the pixels that lie a whole number of strides apart are reached by the same ones.
// Such a set of pixels is a phase. A cell is one pixel of each phase, so in the other directions it
// is just a pixel.

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {

struct StencilAxis {
  StencilAxis(const ConvolutionForm& form, int axis);

  /// Cell i reads pixel `i * step + lowest + shift` of the input, if this tap reaches this phase.
  std::optional<int64_t> shift(int64_t phase, int64_t tap) const;
  /// The pixels that some neighbouring cells read.
  int64_t reach(int64_t count) const { return (count - 1) * step + spread + 1; }

  int64_t input, output;  ///< The extents of the images.
  int64_t taps, dilation, before;
  bool is_reversed;
  int64_t phases, step, cells, lowest, spread;
  /// Outputs this many cells apart share their inputs.
  int64_t period;
  /// The cells in a piece, and the pieces.
  int64_t piece = 0, pieces = 0;
};

/// The layout of depthwise weights in which those of one tap are contiguous.
inline TensorLayout channels_innermost(const Shape& weight, DType dtype) {
  return {weight, {1, 1, weight[3] * weight[0], weight[0]}, dtype};
}

/// What the lanes of a vector are.
enum class StencilLanes : uint8_t {
  channels,         ///< Of channels-last images.
  turned_channels,  ///< Of planes so small that they are transposed to channels-last in the cache.
  pixels,           ///< Neighbours in a row of a plane.
};

/// A piece of one sample: some cells of some channels.
struct StencilPiece {
  int64_t sample, block;
  int64_t y, x, rows, columns;  ///< In cells.
};

class StencilPlan : public ConvolutionForm {
 public:
  /// `vector` is the number of lanes.
  StencilPlan(const Convolving& problem, int64_t its_vector);

  /// Pieces are numbered by sample, row and column.
  StencilPiece piece(int64_t number, int64_t block) const;
  int64_t pieces() const { return dst().shape()[0] * down.pieces * along.pieces; }
  int64_t phases() const { return down.phases * along.phases; }
  /// The taps of an output, through all the channels of its group.
  int64_t taps() const { return read_together * down.taps * along.taps; }
  /// About how many lines a piece has, through all its phases and channels.
  int64_t lines() const;
  bool is_across() const { return lanes != StencilLanes::pixels; }

  /// Lists the chains of each phase, end to end, and for each of their taps, where its weight lies
  /// from `first_weight`. Those of phase p start at `starts[p]`. `spare` has room for `taps()`.
  struct Start {
    int64_t chain, tap;
  };
  struct SpareTap {
    int64_t offset, weight;
  };
  void list_chains(Chain* chains, int64_t* weights, Start* starts, SpareTap* spare) const;
  int64_t first_weight(int64_t output_channel) const;

  /// Calls `f(line)` for the outputs of one phase of a piece, for one vector of channels or one
  /// plane.
  template <class W, class F>
  HWY_INLINE void for_each_line(const StencilPiece& at, int64_t phase, const W* inputs, W* outputs,
                                const F& f) const {
    const int64_t down_a_cell = down.phases * output_row;
    outputs += phase / along.phases * output_row +
               phase % along.phases * (is_across() ? block_lanes : output_phase);
    if (is_across()) {
      const int64_t cell = along.phases * block_lanes;
      for (int64_t y = 0; y < at.rows; ++y) {
        for (int64_t x = 0; x < std::min(along.period, at.columns); ++x) {
          f(OutputLine<W>{inputs + y * down.step * input_row + x * vector,
                          outputs + y * down_a_cell + x * cell, line_step, along.period * cell,
                          along.period == 1 ? at.columns : ceil_div(at.columns - x, along.period),
                          vector});
        }
      }
    } else if (down.cells == 1) {
      const int64_t filled = at.columns / vector * vector;
      f(OutputLine<W>{inputs, outputs, vector, vector, filled / vector, vector});
      if (filled < at.columns)
        f(OutputLine<W>{inputs + filled, outputs + filled, vector, vector, 1, at.columns - filled});
    } else {
      for (int64_t x = 0; x < at.columns; x += vector) {
        for (int64_t y = 0; y < std::min(down.period, at.rows); ++y) {
          f(OutputLine<W>{inputs + y * input_row + x, outputs + y * down_a_cell + x, line_step,
                          down.period * down_a_cell,
                          down.period == 1 ? at.rows : ceil_div(at.rows - y, down.period),
                          std::min(vector, at.columns - x)});
        }
      }
    }
  }

  StencilAxis down, along;
  int64_t vector;
  StencilLanes lanes;
  /// A block is the channels that a task takes together: a group, or else `block_lanes` of them.
  int64_t blocks, block_lanes = 0;
  /// The channels of a group in the input, and in the output.
  int64_t read_together, written_together;

  // The staged input has a plane for each channel or, across, for each vector of channels. In a
  // plane of pixels, the columns of a row are dealt out by their remainder of `along.step`, so that
  // those which neighbouring cells read are neighbours. The remainders start `input_phase` apart.
  int64_t input_phase = 0, input_row, input_plane, input_room;
  // The staged output is channels-last or one plane, in whose rows the phases are `output_phase`
  // apart.
  int64_t output_phase = 0, output_row, output_room;
  int64_t line_step;  ///< The step of each OutputLine.

 private:
  void cut_into_pieces();
  void choose_layouts(const Convolving& problem);
};

}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
