#pragma once

#include "common/math/float_array.h"
#include "cuda/device/primitives.cuh"

// How kernels that compute on elements read and write them. A thread works on a vector: a few
// elements, its lanes, which usually fill 16 bytes. A Slot says where a vector lies in an array and
// which of its lanes exist, and a Format moves it between memory and registers.
//
// A vector that is complete, contiguous and aligned moves with one wide load or store. Any other
// goes an element at a time, through a function that is not inlined, which keeps the common path
// short. The choice is made for each vector, so no kernel needs a second version for odd sizes,
// strides or addresses.

namespace tenon::detail::cuda {

/// A pointer and a dtype, which here need not be a float's.
using Array = FloatArray;
using ConstArray = ConstFloatArray;

/// The bits of an f16 or a bf16. The two dtypes share their kernels, and differ only by a branch
/// around each conversion, which all threads take the same way.
struct Half {
  uint16_t bits;
};

/// Where a vector lies in an array, and which of its lanes exist. At either end of a row, a vector
/// may hang over the edge.
struct Slot {
  int64_t at;          ///< The offset of lane 0 in elements, even if that lane does not exist.
  unsigned lanes;      ///< Bit i is set if lane i exists.
  int64_t stride = 1;  ///< The elements from one lane to the next.

  __device__ bool has(int lane) const { return (lanes >> lane & 1) != 0; }
};

/// The mask of the lanes that lie in 0..size-1, for a vector whose lane 0 is at `first`. That may
/// be negative, but must be above -kLanes.
template <int kLanes, class Index>
__device__ unsigned lanes_within(Index first, Index size) {
  const int begin = first < 0 ? static_cast<int>(-first) : 0;
  const auto end = static_cast<int>(std::max<Index>(std::min<Index>(size - first, kLanes), 0));
  return ((1U << end) - 1) >> begin << begin;
}

/// A vector as it was loaded, not yet converted. The first use of it waits for the load, so kernels
/// fetch several before they unpack any.
template <class T, int kLanes>
using Words = Pack<uint32_t, kLanes * sizeof(T) / 4>;

template <class Unit, int kLanes>
[[gnu::noinline]] __device__ Words<Unit, kLanes> fetch_each(const void* array, Slot slot) {
  Pack<Unit, kLanes> units{};
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    if (slot.has(i)) units[i] = static_cast<const Unit*>(array)[slot.at + i * slot.stride];
  }
  return same_bits<Words<Unit, kLanes>>(units);
}

template <class Unit, int kLanes>
[[gnu::noinline]] __device__ void store_each(void* array, Slot slot, Words<Unit, kLanes> words) {
  const auto units = same_bits<Pack<Unit, kLanes>>(words);
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    if (slot.has(i)) static_cast<Unit*>(array)[slot.at + i * slot.stride] = units[i];
  }
}

/// Two floats, rounded to T, in one word.
template <class T>
__device__ uint32_t narrow_pair(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint32_t word;
  if constexpr (std::is_same_v<T, bfloat16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
  return word;
#else
  return narrow<T>(low).bits | uint32_t{narrow<T>(high).bits} << 16;
#endif
}

/// Loads and stores vectors of kWidth elements of T. `fetch` loads the Raw bits, and `unpack` turns
/// them into Values of W, the type in which T is computed. Lanes that do not exist are read as 0,
/// and are not written.
template <class T, int kWidth = 16 / sizeof(T)>
struct Format {
  static constexpr int kLanes = kWidth;
  using Element = T;
  using W = std::conditional_t<std::is_same_v<T, Half>, float, Wide<T>>;
  using Values = Pack<W, kLanes>;
  using Raw = Words<T, kLanes>;

  /// How many elements lie between the last vector boundary in memory and element `at`. A loop that
  /// starts this much early, with those lanes masked off, has aligned vectors throughout.
  __device__ static int skew(ConstArray array, int64_t at) {
    return static_cast<int>((address_of(array.data) / sizeof(T) + at) % kLanes);
  }

  /// Whether the slot is complete, contiguous and aligned, so that it can move as one Raw.
  __device__ static bool is_whole(const void* array, Slot slot) {
    return slot.lanes == (1U << kLanes) - 1 && slot.stride == 1 &&
           (address_of(array) + slot.at * sizeof(T)) % alignof(Raw) == 0;
  }

  /// For a vector that is known to be whole, as is `store_whole`.
  __device__ static Raw fetch_whole(ConstArray array, int64_t at) {
    return *reinterpret_cast<const Raw*>(static_cast<const T*>(array.data) + at);
  }

  __device__ static Raw fetch(ConstArray array, Slot slot) {
    if (is_whole(array.data, slot)) return fetch_whole(array, slot.at);
    return slot.lanes == 0 ? Raw{} : fetch_each<Unit, kLanes>(array.data, slot);
  }

  __device__ static Values unpack(const Raw& raw, DType dtype) {
    if constexpr (std::is_same_v<T, Half>) {
      return dtype == DType::bf16 ? widen_all<bfloat16>(raw) : widen_all<float16>(raw);
    } else {
      return widen_all<T>(raw);
    }
  }

  __device__ static Values load(ConstArray array, Slot slot) {
    return unpack(fetch(array, slot), array.dtype);
  }

  __device__ static void store_whole(Array array, int64_t at, const Values& values) {
    put(array, at, pack(values, array.dtype));
  }

  __device__ static void store(Array array, Slot slot, const Values& values) {
    const Raw raw = pack(values, array.dtype);
    if (is_whole(array.data, slot)) {
      put(array, slot.at, raw);
    } else if (slot.lanes != 0) {
      store_each<Unit, kLanes>(array.data, slot, raw);
    }
  }

 private:
  using Unit = std::tuple_element_t<std::countr_zero(sizeof(T)),
                                    std::tuple<uint8_t, uint16_t, uint32_t, uint64_t>>;

  __device__ static Raw pack(const Values& values, [[maybe_unused]] DType dtype) {
    if constexpr (std::is_same_v<T, Half>) {
      return dtype == DType::bf16 ? narrow_all<bfloat16>(values) : narrow_all<float16>(values);
    } else {
      return same_bits<Raw>(values);
    }
  }

  /// It stores integers of the full width. nvcc takes a struct apart into words, and does not
  /// always join their stores again.
  __device__ static void put(Array array, int64_t at, const Raw& raw) {
    __extension__ using Sixteen = unsigned __int128;
    using Bits = std::conditional_t<alignof(Raw) == 16, Sixteen,
                                    std::conditional_t<alignof(Raw) == 8, uint64_t, uint32_t>>;
    struct [[gnu::may_alias]] Piece {
      Bits bits;
    };
    constexpr int kPieces = sizeof(Raw) / sizeof(Piece);
    const auto pieces = same_bits<Pack<Bits, kPieces>>(raw);
    auto* const to = reinterpret_cast<Piece*>(static_cast<T*>(array.data) + at);
#pragma unroll
    for (int i = 0; i < kPieces; ++i) to[i].bits = pieces[i];
  }

  template <class From>
  __device__ static Values widen_all(const Raw& raw) {
    const auto elements = same_bits<Pack<From, kLanes>>(raw);
    Values values;
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      if constexpr (std::is_same_v<From, bfloat16>) {
        values[i] = same_bits<float>(i % 2 == 0 ? raw[i / 2] << 16 : raw[i / 2] & 0xffff0000);
      } else {
        values[i] = widen(elements[i]);
      }
    }
    return values;
  }

  template <class To>
  __device__ static Raw narrow_all(const Values& values) {
    Raw raw;
#pragma unroll
    for (int i = 0; i < kLanes; i += 2) raw[i / 2] = narrow_pair<To>(values[i], values[i + 1]);
    return raw;
  }
};

/// Calls `f(T{})` with the T whose Format reads a float dtype: Half, float or double.
template <class F>
void visit_stored(DType dtype, const F& f) {
  if (is_half(dtype)) return f(Half{});
  dtype == DType::f32 ? f(float{}) : f(double{});
}

template <int kLanes, class W>
__device__ Pack<W, kLanes> splat(W value) {
  Pack<W, kLanes> values;
#pragma unroll
  for (W& lane : values.lanes) lane = value;
  return values;
}

/// As `F::load`, for an array that may be f32 beside 16-bit data, or the reverse.
template <class F>
__device__ typename F::Values load_either(ConstArray array, Slot slot) {
  if constexpr (std::is_same_v<typename F::W, float>) {
    return array.dtype == DType::f32 ? Format<float, F::kLanes>::load(array, slot)
                                     : Format<Half, F::kLanes>::load(array, slot);
  } else {
    return F::load(array, slot);
  }
}

/// The same for `F::store`.
template <class F>
__device__ void store_either(Array array, Slot slot, const typename F::Values& values) {
  if constexpr (std::is_same_v<typename F::W, float>) {
    array.dtype == DType::f32 ? Format<float, F::kLanes>::store(array, slot, values)
                              : Format<Half, F::kLanes>::store(array, slot, values);
  } else {
    F::store(array, slot, values);
  }
}

template <class To, class From, int kLanes>
__device__ Pack<To, kLanes> convert(const Pack<From, kLanes>& from) {
  Pack<To, kLanes> to;
#pragma unroll
  for (int i = 0; i < kLanes; ++i) to[i] = cast<To>(from[i]);
  return to;
}

}  // namespace tenon::detail::cuda
