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

nb::tuple tuple_of(const Dims& dims) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(dims.size()));
  if (!tuple.is_valid()) throw nb::python_error();
  for (int i = 0; i < dims.size(); ++i)
    PyTuple_SetItem(tuple.ptr(), i, nb::int_(dims[i]).release().ptr());
  return tuple;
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

template <class T>
Scalar parse_as(const Parameter& given) {
  T value{};
  parse(given, value);
  return value;
}

void take_number(const char* op, Arguments::Slot& slot) {
  for (const auto& [name, dtype] : kScalarInputs) {
    if (name != slot.field) continue;
    const Parameter given{op, slot.field, slot.array};
    slot.number = dtype == DType::f64   ? parse_as<double>(given)
                  : dtype == DType::i64 ? parse_as<int64_t>(given)
                                        : parse_as<bool>(given);
    slot.tensor.layout = {{}, dtype};
  }
}

}  // namespace

std::string Arguments::Slot::name() const {
  return item < 0 ? field : std::string(field) + "[" + std::to_string(item) + "]";
}

Arguments::Arguments(const Interface& interface, const Request& request)
    : signature_(interface.signature) {
  check_gpus();
  const PyHandle* chosen = nullptr;
  if (!request.handle.is_none() && !nb::try_cast(request.handle, chosen))
    throw nb::type_error("handle must be a tenon.Handle");
  slots_.reserve(kUsualSlots);
  take("like", request.like, /*is_list=*/false);
  take_inputs(interface, request.inputs);
  take_outputs(interface, request.out, request.results(signature_));
  if (!import_ordinary_arrays()) import_any_arrays(chosen);
  choose_handle(chosen);
  for (Slot& slot : slots_) {
    if (slot.number) place_number(slot);
  }
}

void Arguments::take(const char* name, nb::handle given, bool is_list) {
  if (given.is_none()) return;
  if (!is_list) {
    slots_.emplace_back(given, name, -1);
    return;
  }
  if (!nb::isinstance<nb::list>(given) && !nb::isinstance<nb::tuple>(given)) {
    refuse(signature_.name,
           name + std::string(" must be a list of arrays, not ") + nb::inst_name(given).c_str());
  }
  int position = 0;
  for (const nb::handle item : given) {
    const Slot& slot = slots_.emplace_back(item, name, position++);
    if (item.is_none()) refuse(signature_.name, slot.name() + " is None");
  }
}

void Arguments::take_inputs(const Interface& interface, const nb::tuple& inputs) {
  if (inputs.size() != signature_.inputs.size()) throw nb::type_error("wrong input count");
  for (size_t i = 0; i < inputs.size(); ++i) {
    const nb::handle given = inputs[i];
    starts_[i] = slots_.size();
    take(signature_.inputs[i], given, interface.input_lists[i]);
    if (is_number(given)) take_number(signature_.name, slots_.back());
  }
}

void Arguments::take_outputs(const Interface& interface, nb::handle out, size_t results) {
  const bool is_tuple = nb::isinstance<nb::tuple>(out);
  if (is_tuple && nb::len(out) != results) {
    refuse(signature_.name, std::string("out must be ") +
                                (interface.output_lists[0] ? "a list" : "an array") +
                                ", or a tuple of " + std::to_string(results));
  }
  size_t field = signature_.inputs.size();
  for (size_t i = 0; i < signature_.outputs.size(); ++i) {
    starts_[field++] = slots_.size();
    if (i >= (is_tuple ? results : 1)) continue;
    take(results == 1 ? "out" : signature_.outputs[i], is_tuple ? nb::object(out[i]) : out,
         interface.output_lists[i]);
  }
  starts_[field] = slots_.size();
}

bool Arguments::import_ordinary_arrays() {
  // Backwards, so that the first array's library stays.
  for (auto slot = slots_.rbegin(); slot != slots_.rend(); ++slot) {
    if (slot->number) continue;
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
    if (!slot.number) (is_output(slot) ? outputs : inputs)[slot.name().c_str()] = slot.array;
  }
  const nb::object adapted =
      arrays_module().attr("adapt")(signature_.name, inputs, outputs, stream_of(chosen));
  library_ = adapted[0];
  const bool is_torch = nb::cast<bool>(library_.attr("is_torch"));
  if (is_torch) prepare_torch();
  host_library_ = is_torch ? HostLibrary::torch : HostLibrary::numpy;
  if (!adapted[1].is_none()) tracked_ = adapted[1];
  const nb::object exports = adapted[2];
  size_t next = 0;
  for (Slot& slot : slots_) {
    if (slot.number) continue;
    import_capsule(slot, nb::object(exports[next++]));
  }
}

void Arguments::import_capsule(Slot& slot, nb::handle exported) const {
  const nb::object capsule = exported.attr("capsule");
  const bool is_bfloat16 = nb::cast<bool>(exported.attr("is_bfloat16"));
  // Untyped and unconverted, so that nanobind never makes a copy.
  auto view = std::make_unique<View>();
  if (!nb::try_cast(capsule, *view, /*convert=*/false)) {
    refuse(signature_.name, slot.name() + " cannot be read through DLPack");
  }
  const std::optional<DType> dtype = is_bfloat16 ? DType::bf16 : dtype_from(view->dtype());
  if (!dtype) {
    const nb::str message(
        arrays_module().attr("unsupported_dtype")(slot.name().c_str(), slot.array));
    refuse(signature_.name, message.c_str());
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
    refuse(signature_.name, slot.name() + ": " + error.what());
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
    if (slot.number) continue;
    if (first == nullptr) first = &slot;
    if (slot.device == kForeign) refuse(signature_.name, place(slot));
    if (slot.device != first->device)
      refuse(signature_.name, place(slot) + ", but " + place(*first));
  }

  const int device = first != nullptr ? first->device : kHost;
  if (chosen != nullptr && chosen->handle.info().device != device) {
    refuse(signature_.name,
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
  refuse(signature_.name,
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
    const std::string note = std::string(signature_.name) + " was allocating " +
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
