#pragma once

#include "common/plans/lines.h"
#include "cuda/device/divider.cuh"

// How blocks share lines that lie side by side in memory, as they do along an outer axis. Such
// lines are the columns of a matrix, and a row is the elements at one position of them all.
//
// A block is a rectangle of threads. Neighbouring threads take neighbouring columns, so that their
// accesses coalesce, and the threads that are above one another share the rows of one column. Short
// columns make the rectangle wide and flat, down to a thread for each column. If there are too few
// columns to occupy the GPU, they are cut into parts. A first launch then summarises each part, and
// a second one joins the summaries that it needs and rewrites its part.

namespace tenon::detail::cuda {

inline constexpr int kMostColumnThreads = 512;

/// What a launch does: both steps for whole columns, or one of the two for columns in parts.
enum class ColumnPhase : uint8_t { whole, summarize, rewrite };

/// The column of a thread, and the rows that its block takes.
struct ColumnShare {
  int64_t column;  ///< The last one, for a thread that is past it.
  bool exists;     ///< False for such a thread.
  int part;
  int64_t first_row;
  int rows;
};

struct ColumnPlan {
  int64_t columns, length;
  int across, down;  ///< The threads along the sides of a block. Both are powers of two.
  int part_length;
  int64_t parts, blocks_per_part;

  /// `fewest` is how many lines must lie side by side.
  static const char* declines(const Lines& lines, int64_t fewest) {
    if (lines.count() == 0 || lines.inner < fewest) return "too few lines lie side by side";
    const int64_t most_blocks = ceil_div(lines.count(), 8) * ceil_div(lines.length, kLongestPart);
    return fits_32_bits(2 * most_blocks) ? nullptr : "there are too many lines";
  }

  /// A block is at least `narrowest` columns wide, if there are that many. A thread should have
  /// `run` rows or more, and a part is a whole number of such runs for each thread.
  ColumnPlan(int64_t all_columns, int64_t rows, int narrowest, int run, const CudaDevice& gpu)
      : columns(all_columns), length(rows) {
    const int least_across = power_of_two_for(columns, narrowest);
    const int64_t to_fill = int64_t{1024} * gpu.limits().multiprocessors;
    const int threads =
        columns * (kThreads / least_across) < to_fill ? kMostColumnThreads : kThreads;
    down = power_of_two_for(ceil_div(length, run), threads / least_across);
    across = std::max(least_across, kThreads / 2 / down);
    blocks_per_part = ceil_div(columns, across);

    // Parts cost a second reading, so they are used only where under a third of the GPU would work.
    const int64_t step = int64_t{down} * run;
    const int64_t room = to_fill / (blocks_per_part * across * down);
    const int64_t steps = ceil_div(ceil_div(length, room >= 3 ? room : 1), step);
    part_length = static_cast<int>(std::clamp<int64_t>(steps, 2, kLongestPart / step) * step);
    parts = ceil_div(length, part_length);
  }

  Grid grid(size_t shared_bytes_of_thread) const {
    return {parts * blocks_per_part, across * down,
            across * down * static_cast<int>(shared_bytes_of_thread)};
  }

  /// Calls `enqueue(phase)` for each launch.
  template <class Enqueue>
  void for_each_phase(const Enqueue& enqueue) const {
    if (parts == 1) return enqueue(ColumnPhase::whole);
    enqueue(ColumnPhase::summarize);
    enqueue(ColumnPhase::rewrite);
  }

  /// Which of the block's columns this thread has, and which of that column's threads it is.
  __device__ int place() const { return thread_in_block() & (across - 1); }
  __device__ int member() const { return thread_in_block() >> (__ffs(across) - 1); }

  __device__ ColumnShare share() const {
    const auto part =
        static_cast<int>(parts == 1 ? 0 : blockIdx.x / static_cast<unsigned>(blocks_per_part));
    const int64_t column = (blockIdx.x - part * blocks_per_part) * across + place();
    const int64_t first_row = int64_t{part} * part_length;
    return {std::min(column, columns - 1), column < columns, part, first_row,
            static_cast<int>(std::min<int64_t>(length - first_row, part_length))};
  }

 private:
  static constexpr int64_t kLongestPart = 1 << 30;  ///< So that rows are counted in 32 bits.
};

}  // namespace tenon::detail::cuda
