#include "common/dispatch/repacking.h"

#include "common/plans/spatial.h"

namespace tenon::detail {
namespace {

/// What a kernel's Packing asks of each tensor of one call.
class PackingRule {
 public:
  PackingRule(const AnyPacking& packing, const Signature& signature, Fields<ConstTensorND> in,
              Fields<TensorND> out)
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

  /// The layout that the kernel needs for an item of a field.
  TensorLayout wanted(const char* name, size_t item, const TensorLayout& given) const {
    if (packing_.alike.contains(name)) {
      const TensorLayout* const first = find(packing_.alike[0], item);
      require(first == nullptr || first->rank() == given.rank(),
              "a kernel packs {} {} like {}, which has another rank", name, given,
              packing_.alike[0]);
      if (first != nullptr) return first->dense_like(given.shape(), given.dtype());
      return {given.shape(), given.dtype()};
    }
    const bool is_image = packing_.images.contains(name);
    if (is_image && channels_last_) return channels_last(given.shape(), given.dtype());
    if (is_image || packing_.is_all_contiguous || packing_.contiguous.contains(name) ||
        (packing_.dense.contains(name) && !given.is_dense())) {
      return {given.shape(), given.dtype()};
    }
    return given;
  }

 private:
  /// Null if that field has no such item.
  const TensorLayout* find(const char* name, size_t item) const {
    const auto pick = [&](const auto& items) {
      return item < items.size() ? &items[item].layout : nullptr;
    };
    if (const size_t i = signature_.inputs.find(name); i < in_.size()) return pick(in_[i]);
    if (const size_t i = signature_.outputs.find(name); i < out_.size()) return pick(out_[i]);
    return nullptr;
  }

  const AnyPacking& packing_;
  const Signature& signature_;
  Fields<ConstTensorND> in_;
  Fields<TensorND> out_;
  bool channels_last_ = false;
};

/// Fills `seen` with the given tensors or their copies. Returns whether there is any copy.
template <class Tensor>
bool redirect(const PackingRule& rule, const Names& names, Fields<Tensor> given,
              FieldStore<Tensor>& seen, Arena& arena) {
  bool has_copy = false;
  for (size_t field = 0; field < given.size(); ++field) {
    const std::span<const Tensor> items = given[field];
    std::span<Tensor> replaced;
    for (size_t i = 0; i < items.size(); ++i) {
      const TensorLayout layout = rule.wanted(names[field], i, items[i].layout);
      if (items[i].layout.is_equivalent(layout)) continue;
      if (replaced.empty()) replaced = seen.add(items.size(), [&](size_t j) { return items[j]; });
      replaced[i] = {arena.take<std::byte>(layout.span_bytes()), layout};
    }
    if (replaced.empty()) seen.add_borrowed(items);
    has_copy |= !replaced.empty();
  }
  return has_copy;
}

/// Calls `f(field, given tensor, its copy)`. A copy never has the layout of its original.
template <class Tensor, class F>
void for_each_copy(Fields<Tensor> given, Fields<Tensor> seen, const F& f) {
  for (size_t field = 0; field < given.size(); ++field) {
    for (size_t i = 0; i < given[field].size(); ++i) {
      if (given[field][i].layout != seen[field][i].layout)
        f(field, given[field][i], seen[field][i]);
    }
  }
}

}  // namespace

Repacked::Repacked(const AnyPacking& packing, const Signature& signature, Fields<ConstTensorND> in,
                   Fields<TensorND> out, Arena& arena)
    : signature_(signature), given_in_(in), given_out_(out) {
  const PackingRule rule(packing, signature, in, out);
  copies_inputs_ = redirect(rule, signature.inputs, in, in_, arena);
  copies_outputs_ = redirect(rule, signature.outputs, out, out_, arena);
}

void Repacked::copy_in(const Device& device) const {
  for_each_copy(given_in_, in(), [&](size_t, const auto& given, const auto& copy) {
    device.repack(given, {const_cast<void*>(copy.data), copy.layout});
  });
}

void Repacked::copy_out(const Device& device) const {
  for_each_copy(given_out_, out(),
                [&](size_t, const auto& given, const auto& copy) { device.repack(copy, given); });
}

std::vector<std::string_view> Repacked::names() const {
  std::vector<std::string_view> result;
  const auto add_from = [&](const Names& all) {
    return [&](size_t field, const auto&, const auto&) {
      if (result.empty() || result.back() != all[field]) result.emplace_back(all[field]);
    };
  };
  for_each_copy(given_in_, in(), add_from(signature_.inputs));
  for_each_copy(given_out_, out(), add_from(signature_.outputs));
  return result;
}

}  // namespace tenon::detail
