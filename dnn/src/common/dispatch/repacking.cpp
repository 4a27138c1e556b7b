#include "common/dispatch/repacking.h"

#include "common/plans/spatial.h"

namespace tenon::detail {

PackingRule::PackingRule(const Packing& packing, const Signature& signature,
                         Fields<ConstTensorND> in, Fields<TensorND> out)
    : packing_(packing), signature_(signature), in_(in), out_(out) {
  // An image with one channel or one pixel is in both orders, and so has no say.
  for (size_t i = 0; i < packing.images.size(); ++i) {
    const TensorLayout* const image = find(packing.images[i], 0);
    if (image == nullptr) continue;
    channels_last_ = is_channels_last(*image);
    if (channels_last_ != image->is_contiguous()) return;
  }
  channels_last_ = false;
}

std::optional<TensorLayout> PackingRule::copy_of(const char* name, size_t item,
                                                 const TensorLayout& given) const {
  const auto wanted = [&]() -> TensorLayout {
    if (packing_.alike.contains(name)) {
      return find(packing_.alike[0], item)->dense_like(given.shape(), given.dtype());
    }
    const bool is_image = packing_.images.contains(name);
    if (is_image && channels_last_) return channels_last(given.shape(), given.dtype());
    if (is_image || packing_.contiguous.contains(name) ||
        (packing_.dense.contains(name) && !given.is_dense())) {
      return {given.shape(), given.dtype()};
    }
    return given;
  }();
  return given.is_equivalent(wanted) ? std::nullopt : std::optional(wanted);
}

const TensorLayout* PackingRule::find(const char* name, size_t item) const {
  const auto pick = [&](const auto& items) {
    return item < items.size() ? &items[item].layout : nullptr;
  };
  if (const size_t i = signature_.inputs.find(name); i < in_.size()) return pick(in_[i]);
  if (const size_t i = signature_.outputs.find(name); i < out_.size()) return pick(out_[i]);
  return nullptr;
}

}  // namespace tenon::detail
