#include "checker/placement.h"

#include <algorithm>
#include <cstdlib>

#include "common/core/text.h"
#include "tenon/checker/compare.h"
#include "tenon/operator.h"
#include "tenon/ops/relayout.h"

namespace tenon::detail {
namespace {

constexpr int64_t kGuardBytes = 512;

bool wants_bare_memory() {
  const char* const setting = std::getenv("TENON_BARE_MEMORY");
  const std::string_view value = setting != nullptr ? setting : "0";
  require<UnsupportedError>(value == "0" || value == "1",
                            "TENON_BARE_MEMORY is '{}'; it must be 0 or 1", value);
  return value == "1";
}

TensorLayout permuted(const TensorLayout& layout, Generator& random) {
  // Sattolo's shuffle, which moves every axis.
  Dims order = layout.axis_order();
  for (int i = order.size() - 1; i > 0; --i) {
    std::swap(order[i], order[static_cast<int>(random.between(0, i - 1))]);
  }
  Strides strides = layout.strides();
  int64_t stride = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    strides[static_cast<int>(order[i])] = stride;
    stride *= layout.shape()[static_cast<int>(order[i])];
  }
  return {layout.shape(), strides, layout.dtype()};
}

/// With axis 1 innermost. Below rank 3, that is row-major.
TensorLayout channels_last(const TensorLayout& layout) {
  if (layout.rank() < 3) return layout;
  Shape in_memory = layout.shape().without(1);
  in_memory.push_back(layout.shape()[1]);
  Dims order = {0, layout.rank() - 1};
  for (int axis = 2; axis < layout.rank(); ++axis) order.push_back(axis - 1);
  return TensorLayout(in_memory, layout.dtype()).permute(order);
}

/// Either every second element along `axis`, or the start of a longer axis.
TensorLayout sliced(const TensorLayout& layout, int axis, Generator& random) {
  const int64_t extent = layout.shape()[axis];
  const int64_t step = random.between(1, 2);
  const Shape whole = layout.shape().with(axis, extent * step + random.between(1, 4));
  return TensorLayout(whole, layout.dtype()).slice(axis, 0, extent * step, step).layout;
}

}  // namespace

Placement place(const TensorLayout& like, Style style, Generator& random) {
  const TensorLayout plain(like.shape(), like.dtype());
  if (style == Style::misaligned)
    return {plain, plain.element_size() * (2 * random.between(0, 3) + 1)};
  if (plain.rank() == 0 || plain.empty()) return {plain};
  const int axis = static_cast<int>(random.between(0, plain.rank() - 1));
  const int64_t extent = plain.shape()[axis];
  switch (style) {
    case Style::permuted: return {permuted(plain, random)};
    case Style::channels_last: return {channels_last(plain)};
    case Style::sliced: return {sliced(plain, axis, random)};
    case Style::reversed: return {plain.slice(axis, extent - 1, -1, -1).layout};
    case Style::broadcast:
      return {TensorLayout(plain.shape().with(axis, 1), plain.dtype()).broadcast(plain.shape())};
    default: return {plain};
  }
}

GuardedTensor::GuardedTensor(const Handle& handle, const Placement& placement, uint8_t poison,
                             bool guards, const HostTensor* values)
    : handle_(handle),
      bare_(wants_bare_memory()),
      guard_bytes_(guards && !bare_ ? kGuardBytes : 0),
      layout_(placement.layout),
      origin_(guard_bytes_ + placement.offset_bytes + layout_.bytes_before_origin()),
      before_(2 * guard_bytes_ + placement.offset_bytes + layout_.span_bytes(), poison),
      buffer_(handle, before_.size()) {
  if (values != nullptr) values->copy_to(view(before_.data()));
  if (values != nullptr || !bare_) buffer_.upload(before_.data(), before_.size());
}

TensorND GuardedTensor::view(void* start) const {
  return {static_cast<std::byte*>(start) + origin_, layout_};
}

std::vector<uint8_t> GuardedTensor::download() const {
  std::vector<uint8_t> after(before_.size());
  buffer_.download(after.data(), after.size());
  return after;
}

HostTensor GuardedTensor::download_elements() const {
  if (layout_.empty()) return {layout_.shape(), layout_.dtype()};
  const TensorLayout packed(layout_.shape(), layout_.dtype());
  if (packed.span_bytes() == std::ssize(before_)) return HostTensor(view(download().data()));

  // A copy of the whole buffer would read its unwritten gaps, so the device packs the elements.
  const auto pack = handle_.create_operator<Relayout>();
  const Buffer elements(handle_, packed.span_bytes());
  const Buffer scratch(handle_, pack.get_workspace_in_bytes({layout_}, {packed}));
  pack.exec({tensor()}, {elements.tensor(packed)}, scratch.workspace());
  HostTensor values(packed.shape(), packed.dtype());
  elements.download(values.view().data, elements.size());
  return values;
}

void GuardedTensor::expect_no_stray_write(std::string_view name) const {
  if (!bare_) read(name);
}

void GuardedTensor::expect_unchanged(std::string_view name) const {
  require<CheckFailure>(download() == before_, "it wrote to the memory of the input {}", name);
}

HostTensor GuardedTensor::read(std::string_view name) const {
  if (bare_) return download_elements();
  std::vector<uint8_t> after = download();
  HostTensor values(view(after.data()));
  // With the elements put back as they were, any difference is a stray write.
  const ConstTensorND original(before_.data() + origin_, layout_);
  HostTensor(original).copy_to(view(after.data()));
  if (after != before_) {
    const int64_t at =
        std::mismatch(after.begin(), after.end(), before_.begin()).first - after.begin();
    fail<CheckFailure>("it wrote outside {} {}, at byte {} from its origin", name, layout_,
                       at - origin_);
  }
  return values;
}

}  // namespace tenon::detail
