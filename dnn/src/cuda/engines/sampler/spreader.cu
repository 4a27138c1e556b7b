#include "cuda/engines/sampler/spreader.h"
#include "cuda/engines/segments/segments.cuh"

namespace tenon::detail::cuda {
namespace {

/// The sorted taps, as a sequence for the segments engine.
struct SortedTaps {
  TapList list;

  __device__ bool is_left_out(uint64_t key) const {
    return key == static_cast<uint64_t>(list.pixels);
  }
  __device__ bool is_within_one(int64_t first, int64_t last) const {
    return list.pairs.key(first) == list.pairs.key(last) && !is_left_out(list.pairs.key(first));
  }
};

/// Notes where each pixel's taps begin and end, and puts the weights in the sorted order. Each
/// tap's position is replaced by its point.
template <class W>
__global__ void __launch_bounds__(kThreads)
    index_taps_kernel(const SortedTaps taps, int64_t count, Divider<uint32_t> points,
                      W* sorted_weights, Spreader::Places* places) {
  const KeyPairs& pairs = taps.list.pairs;
  for (int64_t place = thread_in_grid(); place < count; place += grid_threads()) {
    const uint64_t pixel = pairs.key(place);
    if (taps.is_left_out(pixel)) continue;
    auto position = static_cast<uint32_t>(pairs.positions[place]);
    sorted_weights[place] = static_cast<const W*>(taps.list.weights)[position];
    pairs.positions[place] = static_cast<int32_t>(points.split(position));
    if (place == 0 || pairs.key(place - 1) != pixel)
      places[pixel].begin = static_cast<int32_t>(place);
    if (place + 1 == count || pairs.key(place + 1) != pixel)
      places[pixel].end = static_cast<int32_t>(place + 1);
  }
}

/// A task is kWidth channels of one pixel.
template <class T, int kWidth>
__global__ void __launch_bounds__(kThreads)
    sum_taps_kernel(const __grid_constant__ SegmentFold<T, kWidth> fold,
                    const Spreader::Places* places, Divider<uint64_t> packs, int64_t tasks, T* dst,
                    bool adds) {
  for (int64_t task = thread_in_grid(); task < tasks; task += grid_threads()) {
    auto pixel = static_cast<uint64_t>(task);
    const auto channel = static_cast<int64_t>(packs.split(pixel)) * kWidth;
    const Spreader::Places own = places[pixel];
    if (adds && own.begin == own.end) continue;
    Pack<Wide<T>, kWidth> sums{};
    if (adds) fold.fold_pack(sums, load_pack<kWidth>(dst + task * kWidth), 1);
    fold.fold(sums, own.begin, own.end, channel);
    Pack<T, kWidth> result;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) result[i] = narrow<T>(sums[i]);
    store_pack(dst + task * kWidth, result);
  }
}

}  // namespace

Spreader::Spreader(const Sizes& sizes, const CudaDevice& gpu, Arena& arena)
    : sizes_(sizes),
      gpu_(gpu),
      sort_(count(), bits_for(sizes.pixels), gpu, arena),
      weights_(arena.take<std::byte>(count(), size_of(wide_dtype(sizes.dtype)))),
      sorted_weights_(arena.take<std::byte>(count(), size_of(wide_dtype(sizes.dtype)))),
      places_(arena.take<Places>(sizes.pixels)),
      partials_(count(), sizes.channels, wide_dtype(sizes.dtype), arena),
      failures_(arena.take<Failures>(1)) {}

void Spreader::run(const void* values, void* sums, bool adds) {
  if (sizes_.pixels == 0 || sizes_.channels == 0) return;
  gpu_.clear(places_, sizes_.pixels * sizeof(Places));
  gpu_.clear(failures_, sizeof(Failures));
  sort_.run();
  const SortedTaps taps{list()};
  const bool aligned = widest_unit(address_of(values) | address_of(sums) |
                                   sizes_.channels * size_of(sizes_.dtype)) == 16;
  visit_float(sizes_.dtype, [&]<class T>(T) {
    auto* const weights = static_cast<Wide<T>*>(sorted_weights_);
    launch(gpu_, index_taps_kernel<Wide<T>>, grid_for(gpu_, count()), taps, count(),
           Divider<uint32_t>(std::max<int64_t>(sizes_.points, 1)), weights, places_);
    visit_width<T>(aligned, [&]<int kWidth>(std::integral_constant<int, kWidth>) {
      const SegmentFold<T, kWidth> fold{.rows = static_cast<const T*>(values),
                                        .width = sizes_.channels,
                                        .order = IndexArray(taps.list.pairs.positions),
                                        .reduction = Reduction::add,
                                        .partials = partials_,
                                        .wide_factors = weights};
      fold_spans(gpu_, fold, taps, count(), failures_);
      const int64_t packs = sizes_.channels / kWidth;
      launch(gpu_, sum_taps_kernel<T, kWidth>, grid_for(gpu_, sizes_.pixels * packs), fold, places_,
             Divider<uint64_t>(packs), sizes_.pixels * packs, static_cast<T*>(sums), adds);
    });
  });
}

}  // namespace tenon::detail::cuda
