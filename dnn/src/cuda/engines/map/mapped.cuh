#pragma once

#include "cuda/device/any_dtype.cuh"
#include "cuda/device/divider.cuh"

// How the elementwise engine (see map.h) reaches one tensor. A position counts the elements of dst
// in the order in which they lie in memory, and a vector is a few neighbouring positions. The host
// chooses the cheapest way that serves every complete vector, so the kernel tests no alignment.
// Positions have 32 bits, which makes finding a row far cheaper than 64 would.

namespace tenon::detail::cuda {

enum class Access : uint8_t {
  flat,      ///< One wide access, at the position itself.
  in_rows,   ///< One wide access, in a row that has to be found.
  constant,  ///< There is no tensor.
  repeated,  ///< Each row is one element, and is at least as long as a vector.
  elements,  ///< Anything else.
};

/// A tensor as sheets of rows. A row is a run of positions whose elements are evenly spaced, and a
/// sheet is such a run of rows. So going on to the next element or row seldom takes a division.
template <class Void>
class Mapped {
 public:
  Access access = Access::constant;
  BasicFloatArray<Void> array;

  Mapped() = default;

  /// `space` gives the offset of each position, and F is the kernel's MixedFormat.
  template <class F>
  Mapped(const BasicTensor<Void>& tensor, const Strided& space, F /*format*/)
      : access(F::takes(tensor.layout.dtype()) ? access_for(tensor, space, F::kLanes)
                                               : Access::elements),
        array(tensor),
        sheets_(sheets_of(space)),
        rows_(space, space.rank() - 2),
        columns_(space, space.rank() - 1) {}

  __device__ bool is_wide() const { return access <= Access::in_rows; }

  /// The offset of a vector, if the access is wide.
  __device__ int64_t offset_of(unsigned position) const {
    return access == Access::flat ? position : place_of(position, /*step=*/1).offset;
  }

  /// A complete vector, if the access is `repeated`. It meets one row or two.
  template <class F>
  __device__ typename F::Values read_repeated(unsigned position) const {
    const Place place = place_of(position, /*step=*/0);
    const auto in_first = static_cast<int>(columns_.extent - place.column);
    const int64_t next = in_first < F::kLanes ? next_row(place, /*step=*/0).offset : place.offset;
    const auto two = F::load_two(array, place.offset, next);
    typename F::Values values;
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) values[i] = i < in_first ? two[0] : two[1];
    return values;
  }

  /// The first `count` lanes of a vector, whatever the access.
  template <class W, int kLanes>
  __device__ Pack<W, kLanes> read_elements(unsigned position, int count) const {
    constexpr int kAtOnce = kLanes < kInFlight ? kLanes : kInFlight;
    Pack<W, kLanes> values;
#pragma unroll
    for (int first = 0; first < kLanes; first += kAtOnce) {
      const Pack<W, kAtOnce> some = read_at_once<W, kAtOnce>(position + first, count - first);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) values[first + i] = some[i];
    }
    return values;
  }

  template <class W, int kLanes>
  [[gnu::noinline]] __device__ void write_elements(unsigned position, int count,
                                                   Pack<W, kLanes> values) const {
    Place place = place_of(position, columns_.stride);
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      if (i > 0) advance(place);
      if (i < count) write_as(array, place.offset, values[i]);
    }
  }

 private:
  struct Place {
    unsigned sheet, row, column;
    int64_t offset;
  };

  /// One of the two innermost axes. One that the tensor lacks has an extent of 1.
  struct Axis {
    int64_t stride = 0;
    unsigned extent = 1;
    Divider<unsigned> divider;

    Axis() = default;
    Axis(const Strided& space, int axis)
        : stride(axis < 0 ? 0 : space.strides[axis]),
          extent(axis < 0 ? 1 : static_cast<unsigned>(space.shape[axis])),
          divider(extent) {}
  };

  static Access access_for(const BasicTensor<Void>& tensor, const Strided& space, int lanes) {
    if (space.inner_stride() == 0 && space.inner_extent() >= lanes) return Access::repeated;
    const int64_t size = tensor.layout.element_size();
    if (address_of(tensor.data) % (lanes * size) != 0) return Access::elements;
    if (space.is_contiguous()) return Access::flat;
    return unit_constraints(space, size) % (lanes * size) == 0 ? Access::in_rows : Access::elements;
  }

  static Strided sheets_of(const Strided& space) {
    Strided sheets;
    for (int axis = 0; axis < space.rank() - 2; ++axis)
      sheets.push(space.shape[axis], space.strides[axis]);
    return sheets;
  }

  /// `step` is the stride along a row. Where the access fixes it, a constant saves a
  /// multiplication.
  __device__ Place place_of(unsigned position, int64_t step) const {
    unsigned sheet = position;
    const unsigned column = columns_.divider.split(sheet);
    const unsigned row = rows_.divider.split(sheet);
    return {sheet, row, column, sheets_(sheet) + row * rows_.stride + column * step};
  }

  __device__ Place next_row(const Place& place, int64_t step) const {
    if (place.row + 1 == rows_.extent) return {place.sheet + 1, 0, 0, sheets_(place.sheet + 1)};
    return {place.sheet, place.row + 1, 0, place.offset - place.column * step + rows_.stride};
  }

  __device__ void advance(Place& place) const {
    place.offset += columns_.stride;
    if (++place.column == columns_.extent) place = next_row(place, columns_.stride);
  }

  /// The loads overlap, since none is converted before all have been issued.
  template <class W, int kCount>
  [[gnu::noinline]] __device__ Pack<W, kCount> read_at_once(unsigned position, int count) const {
    Place place = place_of(position, columns_.stride);
    int64_t offsets[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i > 0) advance(place);
      offsets[i] = place.offset;
    }
    return visit_any(array.dtype, [&]<class T>(T) {
      Pack<T, kCount> elements{};
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (i < count) elements[i] = static_cast<const T*>(array.data)[offsets[i]];
      }
      return convert<W>(elements);
    });
  }

  OffsetMap<unsigned> sheets_{Strided()};
  Axis rows_, columns_;
};

}  // namespace tenon::detail::cuda
