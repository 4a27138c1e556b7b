#include "common/ops/indexing/indexing_one_hot.h"

#include "x86/engines/scattering/scattering.h"
#include "x86/engines/slices/offsets.h"
#include "x86/engines/slices/slices.h"
#include "x86/simd/writer.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

/// Copies contiguous data, seen as [outer, classes, inner], and sets the picked elements on the
/// way. Scattering after a streamed copy would fetch most of dst back from memory.
template <class T>
class SettingCopy {
 public:
  explicit SettingCopy(const Call<IndexingSetOneHot>& call)
      : data_(call.in.data.as<T>()),
        sub_(call.in.sub.as<T>()),
        dst_(call.out.dst.as<T>()),
        index_(call.in.index),
        bounds_(call.param.bounds),
        classes_(call.problem.rule.extent(0)),
        inner_(TensorLayout(call.in.data.layout.shape(), DType::u8)
                   .strides()[call.problem.rule.first_axis]),
        outer_(call.problem.count() / inner_) {}

  /// Otherwise the picks are too few for their cost to matter, or the rows too short for vectors.
  bool applies() const { return has_small_planes() || (classes_ < UINT8_MAX && inner_ >= kLine); }

  void run(const Device& device) const {
    const int64_t task = kTaskBytes / sizeof(T);
    if (has_small_planes()) {
      return parallel_for(device, outer_, task / (classes_ * inner_),
                          [&](int64_t begin, int64_t end) { patch_planes(begin, end); });
    }
    const int64_t strips = ceil_div(inner_, kStrip);
    parallel_for(device, outer_ * strips, ceil_div(task, classes_ * std::min(inner_, kStrip)),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t i = begin; i < end; ++i)
                     blend_strip(i / strips, i % strips * kStrip);
                 });
  }

 private:
  static constexpr int64_t kPlane = Writer::kCapacity / sizeof(T);
  static constexpr int64_t kStrip = (32 << 10) / sizeof(T);

  bool has_small_planes() const { return classes_ * inner_ <= kPlane; }

  /// The class that index i picks, or `classes_` for none.
  int64_t class_at(int64_t i) const {
    const int64_t at = wrapped(index_[i], classes_, bounds_);
    return is_inside(at, classes_) ? at : classes_;
  }

  /// Whole planes pass through the writer's buffer, and are patched there.
  void patch_planes(int64_t begin, int64_t end) const {
    const int64_t plane = classes_ * inner_;
    const int64_t batch = std::max<int64_t>(kPlane / 4 / plane, 1);
    Writer writer(dst_ + begin * plane, /*stream=*/true);
    for (int64_t first = begin; first < end; first += batch) {
      const int64_t n = std::min(batch, end - first);
      T* out = writer.next<T>();
      prefetch_ahead(data_ + first * plane, n * plane);
      std::memcpy(out, data_ + first * plane, n * plane * sizeof(T));
      for (int64_t i = first * inner_; i < (first + n) * inner_; out += plane) {
        for (int64_t j = 0; j < inner_; ++j, ++i) {
          if (const int64_t at = class_at(i); at < classes_) out[at * inner_ + j] = sub_[i];
        }
      }
      writer.commit(n * plane * int64_t{sizeof(T)});
    }
  }

  /// Some columns of one plane, a row at a time: each lane takes sub where it picks that row.
  void blend_strip(int64_t outer, int64_t column) const {
    const Tag<T> d;
    const int64_t width = std::min(kStrip, inner_ - column);
    const int64_t first = outer * inner_ + column;
    std::array<T, kStrip> picks;
    for (int64_t j = 0; j < width; ++j) picks[j] = static_cast<T>(class_at(first + j));
    for (int64_t row = 0; row < classes_; ++row) {
      const int64_t offset = (outer * classes_ + row) * inner_ + column;
      const T* const data = data_ + offset;
      const T* const sub = sub_ + first;
      // The writer asks for vectors that start anywhere, so the last lanes go one by one.
      const int64_t body = std::max<int64_t>(width - kLanes<T>, 0);
      Writer writer(dst_ + offset, /*stream=*/true);
      writer.generate<T>(body, [&picks, d, data, sub, row](int64_t j) {
        const auto picked = hn::Eq(hn::LoadU(d, &picks[j]), hn::Set(d, static_cast<T>(row)));
        return hn::IfThenElse(picked, hn::LoadU(d, sub + j), hn::LoadU(d, data + j));
      });
      for (int64_t j = body; j < width; ++j) {
        writer.next<T>()[j - body] = picks[j] == static_cast<T>(row) ? sub[j] : data[j];
      }
      writer.commit((width - body) * int64_t{sizeof(T)});
    }
  }

  const T *data_, *sub_;
  T* dst_;
  IndexArray index_;
  Bounds bounds_;
  int64_t classes_, inner_, outer_;
};

/// Returns false, with nothing written, where it does not apply or an index is bad.
bool set_while_copying(const Call<IndexingSetOneHot>& call) {
  const TensorLayout& dst = call.out.dst.layout;
  if (!should_stream(dst.span_bytes()) || !dst.is_contiguous() ||
      !call.in.data.layout.is_contiguous())
    return false;
  return visit_size(dst.element_size(), [&]<class T>(T) {
    const SettingCopy<T> copy(call);
    if (!copy.applies() || !all_allowed(call.device, call.problem, IndexArray(call.in.index)))
      return false;
    copy.run(call.device);
    return true;
  });
}

void set_one_hot(const Call<IndexingSetOneHot>& call) {
  if (call.out.dst.data != call.in.data.data) {
    if (set_while_copying(call)) return;
    call.device.repack(call.in.data, call.out.dst);
  }
  scatter_by_batch(call.device, call.problem,
                   {call.in.sub.data, IndexArray(call.in.index), call.out.dst.data});
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail {

template <>
KernelTable<IndexingOneHot> kernel_table<IndexingOneHot, Backend::x86, x86::simd::kIsa>() {
  return x86::simd::gather_kernels<IndexingOneHot>();
}

template <>
KernelTable<IndexingSetOneHot> kernel_table<IndexingSetOneHot, Backend::x86, x86::simd::kIsa>() {
  static constexpr Kernel<IndexingSetOneHot> kTable[] = {
      {.name = "x86.scatter_batches",
       .packing = {.contiguous = {"index", "sub"}},
       .declines = decline_if<IndexingSetOneHot, x86::simd::cannot_scatter>,
       .run = x86::simd::set_one_hot}};
  return kTable;
}

}  // namespace tenon::detail
