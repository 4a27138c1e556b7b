#pragma once

#include "cuda/device/any_dtype.cuh"
#include "cuda/device/divider.cuh"

// How the elementwise engine (see map.h) reaches one tensor. A position counts the elements of dst
// in the order in which they lie in memory, and a vector is a few neighbouring positions. The host
// chooses the cheapest way that serves every complete vector, so the kernel tests no alignment.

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
  __device__ int64_t offset_of(int64_t position) const {
    return access == Access::flat ? position : place_of(position).offset;
  }

  /// A complete vector, if the access is `repeated`. It meets one row or two.
  template <class F>
  __device__ typename F::Values read_repeated(int64_t position) const {
    const Place place = place_of(position);
    const auto in_first =
        static_cast<int>(std::min<int64_t>(columns_.extent - place.column, +F::kLanes));
    const int64_t next = in_first < F::kLanes ? next_row(place).offset : place.offset;
    const auto two = F::load_two(array, place.offset, next);
    typename F::Values values;
#pragma unroll
    for (int i = 0; i < F::kLanes; ++i) values[i] = i < in_first ? two[0] : two[1];
    return values;
  }

  /// The first `count` lanes of a vector, whatever the access.
  template <class W, int kLanes>
  __device__ Pack<W, kLanes> read_elements(int64_t position, int count) const {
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
  [[gnu::noinline]] __device__ void write_elements(int64_t position, int count,
                                                   Pack<W, kLanes> values) const {
    Place place = place_of(position);
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      if (i > 0) advance(place);
      if (i < count) write_as(array, place.offset, values[i]);
    }
  }

 private:
  struct Place {
    uint64_t sheet;
    int64_t row, column, offset;
  };

  /// One of the two innermost axes. One that the tensor lacks has an extent of 1.
  struct Axis {
    int64_t extent = 1, stride = 0;
    Divider<uint64_t> divider;

    Axis() = default;
    Axis(const Strided& space, int axis)
        : extent(axis < 0 ? 1 : space.shape[axis]),
          stride(axis < 0 ? 0 : space.strides[axis]),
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

  __device__ Place place_of(int64_t position) const {
    auto sheet = static_cast<uint64_t>(position);
    const auto column = static_cast<int64_t>(columns_.divider.split(sheet));
    const auto row = static_cast<int64_t>(rows_.divider.split(sheet));
    return {sheet, row, column, sheets_(sheet) + row * rows_.stride + column * columns_.stride};
  }

  __device__ Place next_row(const Place& place) const {
    if (place.row + 1 == rows_.extent) return {place.sheet + 1, 0, 0, sheets_(place.sheet + 1)};
    return {place.sheet, place.row + 1, 0,
            place.offset - place.column * columns_.stride + rows_.stride};
  }

  __device__ void advance(Place& place) const {
    place.offset += columns_.stride;
    if (++place.column == columns_.extent) place = next_row(place);
  }

  /// The loads overlap, since none is converted before all have been issued.
  template <class W, int kCount>
  [[gnu::noinline]] __device__ Pack<W, kCount> read_at_once(int64_t position, int count) const {
    Place place = place_of(position);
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

  OffsetMap<uint64_t> sheets_{Strided()};
  Axis rows_, columns_;
};

}  // namespace tenon::detail::cuda
