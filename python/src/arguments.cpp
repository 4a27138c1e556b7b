#include "arguments.h"

#include <bit>

#include "host_pool.h"
#include "parameters.h"

namespace tenon::python {
namespace {

nb::module_ arrays_module() { return nb::module_::import_("tenon._arrays"); }

std::string device_name(int device) {
  if (device == kForeign) return "a device that Tenon has no backend for";
  return device == kHost ? "the CPU" : "cuda:" + std::to_string(device);
}

nb::object stream_of(const PyHandle* handle) {
  return handle != nullptr ? handle->stream : nb::none();
}

/// The inputs that are scalars on the device, with the dtype that a number takes there.
constexpr std::array<std::pair<std::string_view, DType>, 7> kScalarInputs = {{
    {"learning_rate", DType::f64},
    {"loss_scale", DType::f64},
    {"clip", DType::f64},
    {"grad_loss", DType::f64},
    {"step", DType::i64},
    {"offset", DType::i64},
    {"skip", DType::boolean},
}};

void take_number(const char* op, Arguments::Slot& slot) {
  for (const auto& [name, dtype] : kScalarInputs) {
    if (name != slot.field) continue;
    const Parameter given{op, slot.field, slot.array};
    slot.number = dtype == DType::f64   ? Scalar(given.real())
                  : dtype == DType::i64 ? Scalar(given.integer())
                                        : Scalar(given.boolean());
    slot.tensor.layout = {{}, dtype};
  }
}

}  // namespace

std::string Arguments::Slot::name() const {
  return item < 0 ? field : std::string(field) + "[" + std::to_string(item) + "]";
}

Arguments::Arguments(const Request& request, const Results& results)
    : schema_(request.schema), name_(request.name()), is_query_(request.query.has_value()) {
  check_gpus();
  const PyHandle* chosen = nullptr;
  if (!request.handle.is_none() && !nb::try_cast(request.handle, chosen))
    throw nb::type_error("handle must be a tenon.Handle");
  slots_.reserve(kUsualSlots);
  take("like", request.like, /*is_list=*/false);
  take_inputs(request.inputs);
  take_outputs(request.is_exact() ? nb::none() : request.out, results);
  for (Slot& slot : slots_) {
    slot.is_layout = is_query_ && nb::isinstance(slot.array, layout_type());
    if (slot.is_layout) slot.tensor.layout = Parameter{name_, slot.field, slot.array}.layout();
  }
  if (!import_ordinary_arrays()) import_any_arrays(chosen);
  choose_handle(chosen);
  for (Slot& slot : slots_) {
    if (slot.number && !is_query_) place_number(slot);
  }
}

void Arguments::take(const char* name, nb::handle given, bool is_list) {
  if (given.is_none()) return;
  if (!is_list) {
    slots_.emplace_back(given, name, -1);
    return;
  }
  if (!nb::isinstance<nb::list>(given) && !nb::isinstance<nb::tuple>(given)) {
    refuse(name_,
           name + std::string(" must be a list of arrays, not ") + nb::inst_name(given).c_str());
  }
  int position = 0;
  for (const nb::handle item : given) {
    const Slot& slot = slots_.emplace_back(item, name, position++);
    if (item.is_none()) refuse(name_, slot.name() + " is None");
  }
}

void Arguments::take_inputs(const nb::tuple& inputs) {
  if (inputs.size() != schema_.inputs.size()) throw nb::type_error("wrong input count");
  for (size_t i = 0; i < inputs.size(); ++i) {
    const nb::handle given = inputs[i];
    const TensorSchema& tensor = schema_.inputs[i];
    if (given.is_none() && tensor.kind == TensorKind::required)
      refuse(name_, std::string(tensor.name) + " is None");
    starts_[i] = slots_.size();
    take(tensor.name.data(), given, tensor.kind == TensorKind::list);
    if (is_number(given)) take_number(name_, slots_.back());
  }
}

void Arguments::take_outputs(nb::handle out, const Results& results) {
  const bool is_tuple = nb::isinstance<nb::tuple>(out);
  size_t field = schema_.inputs.size();
  const size_t given = is_tuple ? nb::len(out) : 1;
  if (is_tuple && given != results.size()) {
    const bool is_list = schema_.outputs[0].kind == TensorKind::list;
    refuse(name_, std::string("out must be ") + (is_list ? "a list" : "an array") +
                      ", or a tuple of " + std::to_string(results.size()));
  }
  for (size_t i = 0; i < schema_.outputs.size(); ++i) {
    starts_[field++] = slots_.size();
    const size_t position = results.position_of(i).value_or(given);
    if (position >= given) continue;
    const TensorSchema& tensor = schema_.outputs[i];
    take(results.size() == 1 ? "out" : tensor.name.data(),
         is_tuple ? nb::object(out[position]) : out, tensor.kind == TensorKind::list);
  }
  starts_[field] = slots_.size();
}

bool Arguments::import_ordinary_arrays() {
  // Backwards, so that the first array's library stays.
  for (auto slot = slots_.rbegin(); slot != slots_.rend(); ++slot) {
    if (!slot->is_array()) continue;
    const std::optional<DirectView> view = view_ordinary(slot->array, is_output(*slot));
    if (!view) return false;
    slot->tensor = view->tensor;
    slot->device = view->device;
    slot->is_direct_tensor = view->library == HostLibrary::torch;
    host_library_ = view->library;
  }
  return true;
}

void Arguments::import_any_arrays(const PyHandle* chosen) {
  nb::dict inputs;
  nb::dict outputs;
  for (const Slot& slot : slots_) {
    if (slot.is_array()) (is_output(slot) ? outputs : inputs)[slot.name().c_str()] = slot.array;
  }
  const nb::object adapted =
      arrays_module().attr("adapt")(name_, inputs, outputs, stream_of(chosen));
  library_ = adapted[0];
  const bool is_torch = nb::cast<bool>(library_.attr("is_torch"));
  if (is_torch) prepare_torch();
  host_library_ = is_torch ? HostLibrary::torch : HostLibrary::numpy;
  if (!adapted[1].is_none()) tracked_ = adapted[1];
  const nb::object exports = adapted[2];
  size_t next = 0;
  for (Slot& slot : slots_) {
    if (!slot.is_array()) continue;
    import_capsule(slot, nb::object(exports[next++]));
  }
}

void Arguments::import_capsule(Slot& slot, nb::handle exported) const {
  const nb::object capsule = exported.attr("capsule");
  const bool is_bfloat16 = nb::cast<bool>(exported.attr("is_bfloat16"));
  // Untyped and unconverted, so that nanobind never makes a copy.
  auto view = std::make_unique<View>();
  if (!nb::try_cast(capsule, *view, /*convert=*/false)) {
    refuse(name_, slot.name() + " cannot be read through DLPack");
  }
  const std::optional<DType> dtype = is_bfloat16 ? DType::bf16 : dtype_from(view->dtype());
  if (!dtype) {
    const nb::str message(
        arrays_module().attr("unsupported_dtype")(slot.name().c_str(), slot.array));
    refuse(name_, message.c_str());
  }
  try {
    const Shape shape({view->shape_ptr(), view->ndim()});
    Strides strides({view->stride_ptr(), view->ndim()});
    if (const nb::object given = exported.attr("strides"); !given.is_none()) {
      for (int axis = 0; axis < strides.size(); ++axis)
        strides[axis] = nb::cast<int64_t>(given[axis]);
    }
    slot.tensor = {const_cast<void*>(view->data()), {shape, strides, *dtype}};
  } catch (const LayoutError& error) {
    refuse(name_, slot.name() + ": " + error.what());
  }
  slot.device = device_from({view->device_type(), view->device_id()});
  slot.is_direct_tensor = false;
  slot.view = std::move(view);
}

void Arguments::choose_handle(const PyHandle* chosen) {
  const Slot* first = nullptr;
  const auto place = [](const Slot& slot) {
    return slot.name() + " is on " + device_name(slot.device);
  };
  for (const Slot& slot : slots_) {
    if (!slot.is_array()) continue;
    if (first == nullptr) first = &slot;
    if (slot.device == kForeign) refuse(name_, place(slot));
    if (slot.device != first->device) refuse(name_, place(slot) + ", but " + place(*first));
  }

  const int device = first != nullptr ? first->device : kHost;
  const bool is_anywhere = is_query_ && first == nullptr;
  if (chosen != nullptr && chosen->handle.info().device != device && !is_anywhere) {
    refuse(name_,
           (first != nullptr ? place(*first) : "without like or out, the result is on the CPU") +
               ", but handle is " + to_string(chosen->handle));
  }
  if (first == nullptr || device == kHost) {
    handle_ = chosen != nullptr ? chosen->handle : default_cpu_handle();
    return;
  }
  if (!library_.is_valid()) library_ = arrays_module().attr("library_of")(first->array);
  const nb::object stream = library_.attr("stream")(device, stream_of(chosen));
  stream_ = stream[0];
  handle_ =
      handle_for_stream(chosen != nullptr ? chosen->handle.info() : HandleInfo{.device = device},
                        nb::cast<uintptr_t>(stream[1]), stream_);
}

void Arguments::place_number(Slot& slot) const {
  const Scalar value = *slot.number;
  if (handle().info().backend == Backend::cuda) {
    // Unlike a copy from the host, a kernel does not wait for the stream, and can be captured.
    slot.tensor.data = allocate(slot.field, slot.tensor.layout, slot.array);
    handle().create_operator(Fill{value}).exec({}, {slot.tensor});
    return;
  }
  // The first byte of 0 or 1 is that boolean.
  static_assert(std::endian::native == std::endian::little);
  slot.number_on_host = value.is_integer() ? value.integer() : std::bit_cast<int64_t>(value.real());
  slot.tensor.data = &slot.number_on_host;
}

void Arguments::check_untracked(DType result) const {
  if (!tracked_.is_valid() || !is_float(result)) return;
  refuse(name_,
         nb::str(tracked_).c_str() + std::string(" requires grad, which this call would cut off: "
                                                 "detach it, or use torch.no_grad()"));
}

void* Arguments::allocate(std::string_view name, const TensorLayout& layout,
                          nb::object& array) const {
  if (handle().info().backend != Backend::cuda) {
    void* data = nullptr;
    array = make_host_array(host_library_, layout, data);
    return data;
  }
  nb::object made;
  try {
    made = library_.attr("empty")(tuple_of(layout.shape()), tuple_of(layout.strides()),
                                  kDTypeNames[static_cast<size_t>(layout.dtype())],
                                  handle().info().device, stream_);
  } catch (const nb::python_error& error) {
    // The error keeps its type, by which callers recognise that their library is out of memory.
    const std::string note = std::string(name_) + " was allocating " +
                             std::to_string(layout.span_bytes()) + " bytes on " +
                             device_name(handle().info().device) + " for " + std::string(name);
    nb::list notes(nb::getattr(error.value(), "__notes__", nb::list()));
    notes.append(note.c_str());
    nb::setattr(error.value(), "__notes__", notes);
    throw;
  }
  array = made[0];
  return pointer_at<void>(nb::cast<uintptr_t>(made[1]));
}

Workspace Arguments::workspace(size_t bytes) {
  if (bytes == 0) return {};
  // The library's allocator knows the stream, so this may be released while the kernel is queued.
  if (handle().info().backend == Backend::cuda) {
    return {allocate("its workspace", {{static_cast<int64_t>(bytes)}, DType::u8}, held_workspace_),
            bytes};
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
  nb::object tensors;
  for (const Slot& slot : outputs()) {
    if (slot.view) arrays_module().attr("announce_write")(slot.array);
    if (!slot.is_direct_tensor) continue;
    if (!tensors.is_valid()) tensors = nb::list();
    nb::borrow<nb::list>(tensors).append(slot.array);
  }
  if (tensors.is_valid()) increment_versions(tensors);
}

}  // namespace tenon::python
