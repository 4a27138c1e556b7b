#include "drivers/hostile.h"

namespace tenon::test {
namespace {

using detail::map_items;

/// A valid call with all its tensors and its workspace in one buffer, which one download checks.
class PackedCall {
 public:
  PackedCall(const detail::Subject& subject, const detail::Layouts& in, const Handle& handle)
      : subject_(subject), handle_(handle), buffer_(handle, 0) {
    const detail::Layouts out = subject.deduce(handle, in, /*in_f64=*/false);
    const size_t scratch = subject.workspace({handle}, in, out);
    size_t used = 0;
    const auto take = [&](const TensorLayout& layout) {
      return std::pair(std::exchange(used, used + (layout.span_bytes() / 8 + 2) * 8), layout);
    };
    const auto in_places = map_items(in, take);
    const auto out_places = map_items(out, take);
    before_.assign(used + scratch, 0xa5);
    buffer_ = Buffer(handle, before_.size());
    buffer_.upload(before_.data(), before_.size());

    auto* const start = static_cast<std::byte*>(buffer_.data());
    const auto tensor = [&](const auto& at) { return TensorND(start + at.first, at.second); };
    in_ = map_items(in_places, tensor);
    out_ = map_items(out_places, tensor);
    workspace_ = {start + used, scratch};
  }

  /// Returns what it did, or null if this call does not lend itself to the fault that it drew.
  const char* spoil(Generator& random) {
    const std::vector<TensorND*> outputs = with_elements(out_);
    std::vector<TensorND*> all = with_elements(in_);
    all.insert(all.end(), outputs.begin(), outputs.end());
    if (outputs.empty()) return nullptr;
    TensorND& output = *outputs[random.between(0, std::ssize(outputs) - 1)];
    TensorND& any = *all[random.between(0, std::ssize(all) - 1)];
    switch (random.between(0, 7)) {
      case 0: any.data = nullptr; return "a null tensor";
      case 1:
        any.data = any.as<std::byte>() + 1;
        return any.layout.element_size() > 1 ? "a misaligned tensor" : nullptr;
      case 2: return workspace_.size-- > 0 ? "a short workspace" : nullptr;
      case 3: workspace_ = {nullptr, workspace_.size + 1}; return "a null workspace";
      case 4: workspace_ = {any.data, workspace_.size + 1}; return "a tensor in the workspace";
      case 5: workspace_.size = SIZE_MAX - random.between(0, 64); return "an endless workspace";
      case 6:
        output.layout = {output.layout.shape(), Strides::filled(output.layout.rank(), 0),
                         output.layout.dtype()};
        return output.layout.numel() > 1 ? "a broadcast output" : nullptr;
      default: {
        // Sharing the first byte could be a call in place, so they share a later one.
        const int64_t shift = (any.layout.span_bytes() - 1) / 8 * 8;
        output.data = any.as<std::byte>() + shift;
        return &any != &output && shift > 0 ? "an output inside another tensor" : nullptr;
      }
    }
  }

  void expect_refused(const std::string& fault) const {
    const auto in = map_items(in_, [](const TensorND& x) { return ConstTensorND(x); });
    try {
      subject_.exec({handle_}, in, out_, workspace_);
      expect_that(false, "it refuses " + fault);
    } catch (const LayoutError& error) {
      expect_that(std::string_view(error.what()).starts_with(subject_.schema().name),
                  std::string("the operator is named in: ") + error.what());
    }
    std::vector<uint8_t> after(before_.size());
    buffer_.download(after.data(), after.size());
    expect_that(after == before_, "it writes nothing before it refuses " + fault);
  }

 private:
  static std::vector<TensorND*> with_elements(detail::OwnedFields<TensorND>& fields) {
    std::vector<TensorND*> found;
    for (auto& items : fields) {
      for (TensorND& tensor : items) {
        if (!tensor.layout.empty()) found.push_back(&tensor);
      }
    }
    return found;
  }

  const detail::Subject& subject_;
  const Handle& handle_;
  Buffer buffer_;
  std::vector<uint8_t> before_;
  detail::OwnedFields<TensorND> in_, out_;
  Workspace workspace_;
};

}  // namespace

Fate call_with_bad_memory(const AnyCase& given, const detail::HostTensors& values,
                          const Handle& handle, Generator& random) {
  const auto in = map_items(values, [](const HostTensor& x) { return x.layout(); });
  PackedCall call(*given.subject, in, handle);
  const char* fault = call.spoil(random);
  if (fault == nullptr) return Fate::planned;
  const std::string what = fault + (" in " + describe_call(*given.subject, in));
  trace(what);
  call.expect_refused(what);
  return Fate::refused;
}

}  // namespace tenon::test
