#include "arguments.h"

#include <nanobind/stl/pair.h>

#include "host_pool.h"

namespace tenon::python {
namespace {

nb::module_ arrays_module() { return nb::module_::import_("tenon._arrays"); }

constexpr int kHost = -1;
constexpr int kForeign = -2;

/// The number of a GPU, kHost or kForeign.
int device_of(const nb::ndarray<nb::ro>& view) {
  switch (view.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return kHost;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return view.device_id();
    default: return kForeign;
  }
}

std::string device_name(int device) {
  if (device == kForeign) return "a device that Tenon has no backend for";
  return device == kHost ? "the CPU" : "cuda:" + std::to_string(device);
}

nb::object stream_of(const PyHandle* handle) {
  return handle != nullptr ? handle->stream : nb::none();
}

nb::tuple tuple_of(const Dims& dims) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(dims.size()));
  if (!tuple.is_valid()) throw nb::python_error();
  for (int i = 0; i < dims.size(); ++i)
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(dims[i]).release().ptr());
  return tuple;
}

}  // namespace

Arguments::Arguments(const Signature& signature, const nb::tuple& inputs, nb::handle out,
                     nb::handle handle)
    : signature_(signature),
      inputs_(signature.inputs.size()),
      slots_used_(inputs_ + signature.outputs.size()) {
  if (inputs.size() != inputs_ || slots_used_ > kSlots) throw nb::type_error("wrong input count");
  check_gpus();
  for (size_t i = 0; i < inputs_; ++i) {
    if (!inputs[i].is_none()) slots_[i].array = inputs[i];
  }
  const PyHandle* chosen = nullptr;
  if (!handle.is_none() && !nb::try_cast(handle, chosen))
    throw nb::type_error("handle must be a tenon.Handle");
  if (!out.is_none()) take_outputs(out);
  if (!import_ordinary_arrays()) import_any_arrays(chosen);
  choose_handle(chosen);
}

const char* Arguments::name_of(size_t slot) const {
  if (slot < inputs_) return signature_.inputs[slot];
  return signature_.outputs.size() == 1 ? "out" : signature_.outputs[slot - inputs_];
}

void Arguments::take_outputs(nb::handle out) {
  if (!nb::isinstance<nb::tuple>(out)) {
    slots_[inputs_].array = nb::borrow(out);
    return;
  }
  if (nb::len(out) != signature_.outputs.size()) {
    refuse(signature_.name,
           "out must be an array, or a tuple of " + std::to_string(signature_.outputs.size()));
  }
  for (size_t i = 0; i < signature_.outputs.size(); ++i) {
    if (!out[i].is_none()) slots_[inputs_ + i].array = out[i];
  }
}

bool Arguments::has_out() const {
  return std::any_of(&slots_[inputs_], slots_.data() + slots_used_,
                     [](const Slot& slot) { return slot.array.is_valid(); });
}

bool Arguments::import_ordinary_arrays() {
  for (size_t i = slots_used_; i-- > 0;) {  // Backwards, so that the first array's library stays.
    if (!slots_[i].array.is_valid()) continue;
    const std::optional<HostView> view = view_ordinary(slots_[i].array, i >= inputs_);
    if (!view) return false;
    slots_[i].tensor = view->tensor;
    host_library_ = view->library;
  }
  return true;
}

void Arguments::import_any_arrays(const PyHandle* chosen) {
  nb::dict named;
  nb::dict outputs;
  for (size_t i = 0; i < slots_used_; ++i) {
    if (slots_[i].array.is_valid()) (i < inputs_ ? named : outputs)[name_of(i)] = slots_[i].array;
  }
  const nb::object adapted =
      arrays_module().attr("adapt")(signature_.name, named, outputs, stream_of(chosen));
  library_ = adapted[0];
  host_library_ =
      nb::cast<bool>(library_.attr("is_torch")) ? HostLibrary::torch : HostLibrary::numpy;
  if (!adapted[1].is_none()) tracked_ = adapted[1];
  const nb::object exports = adapted[2];
  for (size_t i = 0, next = 0; i < slots_used_; ++i) {
    if (!slots_[i].array.is_valid()) continue;
    const auto [capsule, is_bfloat16] = nb::cast<std::pair<nb::object, bool>>(exports[next++]);
    import_capsule(i, capsule, is_bfloat16);
  }
}

void Arguments::import_capsule(size_t i, nb::handle capsule, bool is_bfloat16) {
  Slot& slot = slots_[i];
  // Untyped and unconverted, so that nanobind never makes a copy.
  auto view = std::make_unique<View>();
  if (!nb::try_cast(capsule, *view, /*convert=*/false)) {
    refuse(signature_.name, name_of(i) + std::string(" cannot be read through DLPack"));
  }
  const std::optional<DType> dtype = is_bfloat16 ? DType::bf16 : dtype_from(view->dtype());
  if (!dtype) {
    const nb::str message(arrays_module().attr("unsupported_dtype")(name_of(i), slot.array));
    refuse(signature_.name, message.c_str());
  }
  try {
    const Shape shape({view->shape_ptr(), view->ndim()});
    slot.tensor = {const_cast<void*>(view->data()),
                   {shape, Strides({view->stride_ptr(), view->ndim()}), *dtype}};
  } catch (const LayoutError& error) {
    refuse(signature_.name, name_of(i) + (": " + std::string(error.what())));
  }
  slot.device = device_of(*view);
  slot.view = std::move(view);
}

void Arguments::choose_handle(const PyHandle* chosen) {
  std::optional<size_t> first;
  int device = kHost;
  const auto place = [&](size_t i) {
    return name_of(i) + (" is on " + device_name(slots_[i].device));
  };
  for (size_t i = 0; i < slots_used_; ++i) {
    if (!slots_[i].tensor) continue;
    if (!first) device = slots_[first.emplace(i)].device;
    if (device == kForeign) refuse(signature_.name, place(i));
    if (slots_[i].device != device) refuse(signature_.name, place(i) + ", but " + place(*first));
  }

  if (first && chosen != nullptr && chosen->handle.info().device != device) {
    refuse(signature_.name, place(*first) + ", but handle is " + to_string(chosen->handle));
  }
  if (device == kHost) {
    handle_ = chosen != nullptr ? chosen->handle : default_cpu_handle();
    return;
  }
  const nb::object stream = library_.attr("stream")(device, stream_of(chosen));
  stream_ = stream[0];
  handle_ =
      handle_for_stream(chosen != nullptr ? chosen->handle.info() : HandleInfo{.device = device},
                        nb::cast<uintptr_t>(stream[1]), stream_);
}

TensorND Arguments::output(size_t i, const TensorLayout& deduced) {
  if (tracked_.is_valid() && is_float(deduced.dtype())) {
    refuse(signature_.name,
           nb::str(tracked_).c_str() + std::string(" requires grad, which this call would cut off: "
                                                   "detach it, or use torch.no_grad()"));
  }
  Slot& slot = slots_[inputs_ + i];
  if (slot.tensor) return *slot.tensor;
  return {allocate(deduced, slot.array), deduced};
}

void* Arguments::allocate(const TensorLayout& layout, nb::object& array) const {
  if (handle().info().backend != Backend::cuda) {
    void* data = nullptr;
    array = make_host_array(host_library_, layout, data);
    return data;
  }
  const nb::object made = library_.attr("empty")(
      tuple_of(layout.shape()), tuple_of(layout.strides()),
      kDTypeNames[static_cast<size_t>(layout.dtype())], handle().info().device, stream_);
  array = made[0];
  return pointer_at<void>(nb::cast<uintptr_t>(made[1]));
}

Workspace Arguments::workspace(size_t bytes) {
  if (bytes == 0) return {};
  // The library's allocator knows the stream, so this may be released while the kernel is queued.
  if (handle().info().backend == Backend::cuda) {
    return {allocate({{static_cast<int64_t>(bytes)}, DType::u8}, held_workspace_), bytes};
  }
  if (bytes <= small_workspace_.size()) return {small_workspace_.data(), bytes};
  if (bytes >= kPooledBytes) {
    void* data = nullptr;
    held_workspace_ = take_pooled(bytes, data);
    return {data, bytes};
  }
  return cpu_workspace_.emplace(handle(), bytes).workspace();
}

void Arguments::announce_writes() const {
  for (size_t i = inputs_; i < slots_used_; ++i) {
    if (slots_[i].view) arrays_module().attr("announce_write")(slots_[i].array);
  }
}

nb::object Arguments::result() const {
  if (signature_.outputs.size() == 1) return slots_[inputs_].array;
  nb::list arrays;
  for (size_t i = inputs_; i < slots_used_; ++i) {
    if (slots_[i].array.is_valid()) arrays.append(slots_[i].array);
  }
  return nb::tuple(arrays);
}

}  // namespace tenon::python
