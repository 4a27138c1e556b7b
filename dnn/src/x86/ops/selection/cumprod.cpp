#include "common/ops/selection/cumprod.h"

#include "x86/ops/selection/multiplication.h"

// Cumprod runs on the scans of scanner.h.
//
// Its gradient needs a scan in each direction: Problem<CumprodBackward> defines them, as `before`
// and `after`. A task takes a panel, which is a whole line or a strip of lines that lie side by
// side, and cuts it into tiles that fit the first-level cache. On the way down it keeps only the
// products at the top of each tile. On the way up it makes the rest of them again, a tile at a
// time. So it writes nothing to memory but the gradient. Tiny lines are turned (see turning.h).

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

void cumprod(const Call<Cumprod>& call) {
  call.problem.visit_number([&]<class W>(W) {
    Scanner<Multiplication<W>>(call.device, call.problem, call.in.src, call.out.dst).run();
  });
}

/// Rows of a tile, in the order of multiplying. Those of the next tile lie `next` further on.
template <class W>
struct TileRows {
  const W* data;
  int64_t pitch, next;

  HWY_INLINE TileRows operator+(int64_t offset) const { return {data + offset, pitch, next}; }

  template <class At>
  HWY_INLINE Doubles get(int64_t row, At at) const {
    prefetch(data + row * pitch + at.i, next * int64_t{sizeof(W)});
    return load_as_doubles(data + row * pitch, at);
  }
};

/// The two scans of the gradient, over one tile. `before` and the results are contiguous.
template <class W>
struct ProductScans {
  using Operation = Multiplication<W>;

  int64_t rows, width;
  bool exclusive;
  TileRows<W> x;
  double* before;

  /// Fills `before` from the products at the top, and leaves those at the bottom after them.
  HWY_INLINE void go_down(double* tops) const {
    if (x.pitch == 1) {
      tops[1] =
          Operation::template scan<false>(x.data, before, rows, *tops, /*exclusive=*/true, false);
      return;
    }
    for_lanes<double>(width, [tops, *this](auto at) {
      Doubles product = load(tops, at);
      for (int64_t row = 0; row < rows; ++row) {
        store(before + row * width, at, product);
        product = product * x.get(row, at);
      }
      store(tops + width, at, product);
    });
  }

  /// Writes the gradient. `later` is what the rows below add to `after`, and takes in these rows.
  HWY_INLINE void go_up(TileRows<W> grad, double* later, W* out) const {
    if (x.pitch == 1 && grad.pitch == 1) return go_up_line(grad, *later, out);
    for_lanes<double>(width, [grad, later, out, *this](auto at) {
      Doubles carry = load(later, at);
      for (int64_t row = rows - 1; row >= 0; --row) {
        const Doubles g = grad.get(row, at);
        const Doubles after = exclusive ? carry : carry + g;
        store_doubles(out + row * width, at, times(load(before + row * width, at), after));
        carry = times(load_as_doubles(x.data + row * x.pitch, at), after);
        if (exclusive) carry = carry + g;
      }
      store(later, at, carry);
    });
  }

 private:
  /// As times_unless_zero. The branch keeps the test out of the chain from row to row.
  HWY_INLINE static Doubles times(Doubles a, Doubles b) {
    const Doubles plain = a * b;
    if (HWY_LIKELY((!is_nan(plain)).all())) return plain;
    return select(a == 0 || b == 0, Doubles(0), plain);
  }

  /// Each element turns the carry c into term + factor c. Two such steps make another, so they can
  /// be scanned within a vector. Plain products serve, except where they give a NaN.
  HWY_INLINE void go_up_line(TileRows<W> grad, double& later, W* out) const {
    Doubles carry = later;
    int64_t end = rows;
    for (; end >= kLanes<double>; end -= kLanes<double>) {
      const Whole at{end - kLanes<double>};
      const Doubles g = Operation::reversed(grad.get(0, at));
      Doubles factor = Operation::reversed(x.get(0, at));
      Doubles term = exclusive ? g : factor * g;
#pragma GCC unroll 4
      for (int places = 1; places < kLanes<double>; places *= 2) {
        term = fma(factor, Operation::moved_up(term, places, 0), term);
        factor = factor * Operation::moved_up(factor, places, 1);
      }
      const Doubles carries = fma(factor, carry, term);
      const Doubles incoming = Operation::moved_up(carries, 1, carry);
      const Doubles result =
          load(before, at) * Operation::reversed(exclusive ? incoming : incoming + g);
      store_doubles(out, at, result);
      if (HWY_LIKELY((!(is_nan(result) || is_nan(carries))).all())) {
        carry = Operation::last_of(carries);
      } else {
        carry = go_up_singly(grad.data, at.i, end, hn::GetLane(carry.v), out);
      }
    }
    later = go_up_singly(grad.data, 0, end, hn::GetLane(carry.v), out);
  }

  HWY_INLINE double go_up_singly(const W* grad, int64_t begin, int64_t end, double carry,
                                 W* out) const {
    for (int64_t i = end - 1; i >= begin; --i) {
      const double after = exclusive ? carry : carry + grad[i];
      out[i] = static_cast<W>(times_unless_zero(before[i], after));
      carry = times_unless_zero<double>(x.data[i], after);
      if (exclusive) carry += grad[i];
    }
    return carry;
  }
};

/// How the gradient's work is cut, and each thread's products at the tops of the tiles.
struct ProductPanels {
  static constexpr int64_t kTile = 2048;  ///< Elements.
  static constexpr int64_t kWidest = 256;

  int64_t strips, width;  ///< Panels side by side, and the lines in each but the last.
  int64_t rows, tiles;    ///< Rows in a tile, and tiles in a panel.
  int64_t together;       ///< Small panels that follow one another share a tile.
  int64_t room;
  double* tops;

  ProductPanels(const Scanning& problem, const Device& device, Arena& arena) {
    const Lines& lines = problem.lines;
    const int64_t length = lines.count() == 0 ? 1 : lines.length;
    // Wide panels read memory best, but few lines must still make enough tasks.
    const int64_t widest = std::clamp<int64_t>(lines.count() / 128 * 16, 64, kWidest);
    const int64_t even_share = ceil_div(lines.inner, ceil_div(lines.inner, widest));
    width = std::min(lines.inner, ceil_div(even_share, 16) * 16);
    strips = ceil_div(lines.inner, width);
    rows = width < 16 ? kTile / width : std::min<int64_t>(kTile / width, strips > 1 ? 8 : 32);
    tiles = ceil_div(length, rows);
    together = strips == 1 && tiles == 1 ? kTile / width / length : 1;
    room = room_for((tiles + 1) * width);
    tops = arena.take<double>(workers_for(device, lines.outer * strips, 1), room);
  }
};

/// Runs one call, on elements that are read as W.
template <class W>
class ProductGradient {
 public:
  explicit ProductGradient(const Call<CumprodBackward>& call)
      : call_(call),
        lines_(call.problem.lines),
        panels_(call.scratch<ProductPanels>()),
        reverse_(call.problem.reverse),
        stream_(should_stream(call.out.grad_src)) {}

  void run() const {
    const int64_t count = lines_.outer * panels_.strips;
    if (count == 0) return;
    const int64_t chunk = even_chunk(call_.device, count, panels_.width * lines_.length * 32);
    parallel_work(call_.device, count, chunk, [&](int worker, int64_t begin, int64_t end) {
      const bool turns = lines_.inner == 1 && lines_.length < kTurnedBelow;
      turns ? take_tiny_lines(begin, end)
            : take_panels(begin, end, panels_.tops + worker * panels_.room);
      if (stream_) hwy::FlushStream();
    });
  }

 private:
  using Buffer = std::array<W, ProductPanels::kTile>;

  struct Tile {
    int64_t offset, rows, width;
  };

  static constexpr int64_t kTurnedBelow = 40;

  void take_panels(int64_t begin, int64_t end, double* tops) const {
    for (int64_t i = begin; i < end; i += panels_.together) {
      const int64_t column = i % panels_.strips * panels_.width;
      differentiate(i / panels_.strips * lines_.length * lines_.inner + column,
                    std::min(panels_.width, lines_.inner - column),
                    std::min(panels_.together, end - i), tops);
    }
  }

  HWY_FLATTEN void take_tiny_lines(int64_t begin, int64_t end) const {
    alignas(kLine) Buffer staged, x, grad, out;
    alignas(kLine) std::array<double, ProductPanels::kTile> before;
    alignas(kLine) std::array<double, 2 * ProductPanels::kWidest> carries;
    const int64_t length = lines_.length;
    const int64_t most = std::min(ProductPanels::kTile / length / 16 * 16, ProductPanels::kWidest);
    for (int64_t line = begin; line < end; line += most) {
      const int64_t count = std::min(most, end - line);
      const Tile tile{line * length, count * length, 1};
      const auto turn = [&](const ConstTensorND& tensor, Buffer& turned) {
        const W* const values = read(tensor, tile, tile.rows, staged).data;
        transpose_words(values, length, count, length, turned.data(), count);
        return TileRows<W>{turned.data(), count, 0};
      };
      const ProductScans<W> scans{length, count, call_.problem.exclusive, turn(call_.in.src, x),
                                  before.data()};
      std::fill_n(carries.begin(), count, 1);
      scans.go_down(carries.data());
      std::fill_n(carries.begin(), count, 0);
      scans.go_up(turn(call_.in.grad_dst, grad), carries.data(), out.data());
      transpose_words(out.data(), count, length, count, staged.data(), length);
      write(staged, tile);
    }
  }

  /// Takes `count` panels, which are in one tile if there are several.
  HWY_FLATTEN void differentiate(int64_t start, int64_t width, int64_t count, double* tops) const {
    alignas(kLine) Buffer staged_x, staged_grad, out;
    alignas(kLine) std::array<double, ProductPanels::kTile> before;
    alignas(kLine) std::array<double, ProductPanels::kWidest> later;
    const auto rows_of = [&](int64_t t) {
      return std::min(panels_.rows, lines_.length - t * panels_.rows);
    };
    const auto tile_at = [&](int64_t t) {
      const int64_t done = t * panels_.rows;
      const int64_t row = reverse_ ? lines_.length - done - rows_of(t) : done;
      return Tile{start + row * lines_.inner, count * rows_of(t), width};
    };
    const auto scans_of = [&](int64_t t, TileRows<W> x) {
      return ProductScans<W>{rows_of(t), width, call_.problem.exclusive, x, before.data()};
    };
    const int64_t down = (reverse_ ? -panels_.rows : panels_.rows) * lines_.inner;
    const int64_t last = panels_.tiles - 1;

    std::fill_n(tops, width, 1);
    for (int64_t t = 0; t < last; ++t)
      scans_of(t, read(call_.in.src, tile_at(t), down, staged_x)).go_down(tops + t * width);
    for (int64_t t = last; t >= 0; --t) {
      const Tile tile = tile_at(t);
      const int64_t next = t > 0 ? -down : panels_.strips > 1 ? width : tile.rows * width;
      const TileRows<W> x = read(call_.in.src, tile, next, staged_x);
      const TileRows<W> grad = read(call_.in.grad_dst, tile, next, staged_grad);
      for (int64_t i = 0; i < tile.rows * width; i += rows_of(t) * width) {
        for (Whole at{0}; t == last && at.i < width; at.i += kLanes<double>)
          store(later.data(), at, Doubles(0));
        const ProductScans<W> scans = scans_of(t, x + i);
        scans.go_down(tops + t * width);
        scans.go_up(grad + i, later.data(), &out[i]);
      }
      write(out, tile);
    }
  }

  /// Calls `f(offset in a tensor, offset in a buffer, count)` for each contiguous run of a tile.
  template <class F>
  HWY_INLINE void for_each_run(const Tile& tile, const F& f) const {
    if (panels_.strips == 1) return f(tile.offset, 0, tile.rows * tile.width);
    for (int64_t row = 0; row < tile.rows; ++row)
      f(tile.offset + row * lines_.inner, row * tile.width, tile.width);
  }

  /// A tile, where it lies or else in `buffer`. The one to be read after it is `next` elements on.
  /// Reversing a tile mirrors its columns too, which does no harm, since all tiles are mirrored.
  HWY_NOINLINE TileRows<W> read(const ConstTensorND& tensor, const Tile& tile, int64_t next,
                                Buffer& buffer) const {
    const ConstRun elements = run_of(tensor);
    if (const W* const direct = elements.as<W>(); direct != nullptr && !reverse_)
      return {direct + tile.offset, lines_.inner, next};
    const int64_t size = size_of(elements.dtype);
    for_each_run(tile, [&](int64_t offset, int64_t i, int64_t count) {
      for (int64_t byte = 0; byte < count * size; byte += kLine)
        prefetch_to_second_level(tensor.data, (offset + next) * size + byte);
      load_run(elements.at(offset), count, &buffer[i]);
    });
    if (reverse_) std::reverse(buffer.data(), buffer.data() + tile.rows * tile.width);
    return {buffer.data(), tile.width, 0};
  }

  HWY_NOINLINE void write(Buffer& buffer, const Tile& tile) const {
    if (reverse_) std::reverse(buffer.data(), buffer.data() + tile.rows * tile.width);
    for_each_run(tile, [&](int64_t offset, int64_t i, int64_t count) {
      store_run(&buffer[i], count, run_of(call_.out.grad_src).at(offset), stream_);
    });
  }

  const Call<CumprodBackward>& call_;
  const Lines& lines_;
  ProductPanels panels_;
  bool reverse_, stream_;
};

void cumprod_backward(const Call<CumprodBackward>& call) {
  visit_wide(call.problem.src_dtype, [&]<class W>(W) { ProductGradient<W>(call).run(); });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<Cumprod> kernel_table<Cumprod, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<Cumprod> kTable[] = {
      {.name = "x86.scan", .packing = {.alike = {"src", "dst"}}, .run = x86::simd::cumprod}};
  return kTable;
}

template <>
KernelTable<CumprodBackward> kernel_table<CumprodBackward, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<CumprodBackward> kTable[] = {
      {.name = "x86.scan_both_ways",
       .packing = kCumprodBackwardPacking,
       .workspace = reserve<x86::simd::ProductPanels>,
       .run = x86::simd::cumprod_backward}};
  return kTable;
}

}  // namespace tenon::detail
