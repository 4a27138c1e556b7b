#include "x86/engines/repack/repack.h"

#include "x86/engines/boxes/boxes.h"
#include "x86/simd/moves.h"
#include "x86/simd/runs.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::detail::x86::HWY_NAMESPACE {
namespace {

void copy_flat(const Device& device, const ConstTensorND& src, const TensorND& dst) {
  const int64_t bytes = dst.layout.span_bytes();
  const bool stream = should_stream(dst);
  parallel_for(device, bytes, even_chunk(device, bytes, 1, kLine), [&](int64_t begin, int64_t end) {
    copy_bytes(src.as<std::byte>() + begin, end - begin, dst.as<std::byte>() + begin, stream);
    if (stream) hwy::FlushStream();
  });
}

void copy(const Device& device, const ConstTensorND& src, const TensorND& dst) {
  if (dst.layout.empty()) return;
  if (src.layout.is_contiguous() && dst.layout.is_contiguous()) return copy_flat(device, src, dst);
  const Boxes boxes(std::array{&dst.layout, &src.layout});
  const int64_t size = dst.layout.element_size();
  const bool stream = should_stream(dst);
  // Only long rows can be streamed, and a transposition writes a few bytes of many rows at a time.
  const bool is_staged =
      stream ? !boxes.is_by_rows() : boxes.transposes() && !boxes.is_contiguous(0);
  const int64_t cost = boxes.box_size() *
                       (boxes.transposes()    ? 4
                        : boxes.is_uniform(1) ? 1
                                              : 2) *
                       size;
  const int64_t chunk = even_chunk(device, boxes.count(), boxes.is_uniform(1) ? cost / 2 : cost);
  parallel_for(device, boxes.count(), chunk, [&](int64_t begin, int64_t end) {
    Boxes::Stage stage;
    for (Boxes::Box box(boxes, begin); begin < end; ++begin, box.advance()) {
      const void* const from = src.as<std::byte>() + box.offset(1) * size;
      void* const to = dst.as<std::byte>() + box.offset(0) * size;
      if (is_staged) {
        box.copy(1, from, Boxes::kStage, stage.data(), /*stream=*/false);
        box.copy(Boxes::kStage, stage.data(), 0, to, stream);
      } else {
        box.copy(1, from, 0, to, stream);
      }
    }
    if (stream) hwy::FlushStream();
  });
}

}  // namespace
}  // namespace tenon::detail::x86::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace tenon::detail::x86 {

template <>
void repack<simd::kIsa>(const Device& device, const ConstTensorND& src, const TensorND& dst) {
  simd::copy(device, src, dst);
}

}  // namespace tenon::detail::x86
