#include "direct_arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include "host_pool.h"

namespace tenon::python {
namespace {

/// In the order of DType. NumPy has no bfloat16 of its own, and the bits travel as int16.
constexpr std::array<int, kAllDTypes.size()> kNumPyTypes = {
    NPY_BOOL,  NPY_UINT8, NPY_INT8,  NPY_INT16,   NPY_INT32,
    NPY_INT64, NPY_HALF,  NPY_INT16, NPY_FLOAT32, NPY_FLOAT64};

using Code = nb::dlpack::dtype_code;
constexpr std::array kCodes = {Code::Bool, Code::UInt,  Code::Int,    Code::Int,   Code::Int,
                               Code::Int,  Code::Float, Code::Bfloat, Code::Float, Code::Float};

/// DLPack's DLManagedTensorVersioned.
struct ManagedTensor {
  uint32_t major = 1, minor = 0;
  void* context = nullptr;
  void (*deleter)(ManagedTensor*) = nullptr;
  uint64_t flags = 0;
  nb::dlpack::dltensor tensor;
};

/// DLPack's table of C functions, which PyTorch has from 2.10 on, as far as it is used here.
struct ExchangeApi {
  uint32_t major, minor;
  void* older_version;
  void* unused_functions[2];
  int (*adopt)(ManagedTensor* tensor, void** object);
  int (*view)(void* object, nb::dlpack::dltensor* tensor);
};

/// What is needed of PyTorch. It is never released.
struct Torch {
  nb::module_ module = nb::module_::import_("torch");
  nb::object tensor_type = module.attr("Tensor");
  nb::object parameter_type = module.attr("nn").attr("Parameter");
  nb::object is_grad_enabled = module.attr("is_grad_enabled");
  nb::object increment_version = module.attr("autograd").attr("graph").attr("increment_version");
  nb::object from_numpy = module.attr("from_numpy");
  nb::object is_neg = tensor_type.attr("is_neg");
  nb::object storage_offset = tensor_type.attr("storage_offset");
  nb::object requires_grad = nb::steal(PyUnicode_InternFromString("requires_grad"));
  const ExchangeApi* api = nullptr;

  Torch() {
    const nb::object table = nb::getattr(tensor_type, "__dlpack_c_exchange_api__", nb::none());
    if (PyCapsule_IsValid(table.ptr(), "dlpack_exchange_api") == 0) return;
    api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(table.ptr(), "dlpack_exchange_api"));
    if (api->major != 1 || api->adopt == nullptr || api->view == nullptr) api = nullptr;
  }
};

const Torch* torch = nullptr;

std::optional<DirectView> view_numpy(PyArrayObject* array, bool written) {
  const auto* type = std::find(kNumPyTypes.begin(), kNumPyTypes.end(), PyArray_TYPE(array));
  if (type == kNumPyTypes.end() || !PyArray_ISNOTSWAPPED(array) || PyArray_NDIM(array) > kMaxRank ||
      (written && !PyArray_ISWRITEABLE(array))) {
    return std::nullopt;
  }
  const DType dtype = kAllDTypes[type - kNumPyTypes.begin()];
  const Shape shape({PyArray_DIMS(array), static_cast<size_t>(PyArray_NDIM(array))});
  if (PyArray_IS_C_CONTIGUOUS(array))
    return DirectView{{PyArray_DATA(array), {shape, dtype}}, HostLibrary::numpy};
  Strides strides;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (PyArray_STRIDE(array, axis) % size_of(dtype) != 0) return std::nullopt;
    strides.push_back(PyArray_STRIDE(array, axis) / size_of(dtype));
  }
  return DirectView{{PyArray_DATA(array), {shape, strides, dtype}}, HostLibrary::numpy};
}

std::optional<DirectView> view_torch(nb::handle tensor) {
  if (torch->api == nullptr || torch->is_neg(tensor).ptr() == Py_True) return std::nullopt;
  if (nb::getattr(tensor, torch->requires_grad).ptr() == Py_True &&
      torch->is_grad_enabled().ptr() == Py_True) {
    return std::nullopt;
  }
  nb::dlpack::dltensor view;
  if (torch->api->view(tensor.ptr(), &view) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::optional<DType> dtype = dtype_from(view.dtype);
  const int device = device_from(view.device);
  if (!dtype || device == kForeign || view.ndim > kMaxRank) return std::nullopt;
  // A tensor whose storage is gone gives its offset from null.
  const auto offset = nb::cast<uintptr_t>(torch->storage_offset(tensor)) * size_of(*dtype);
  if (reinterpret_cast<uintptr_t>(view.data) + view.byte_offset == offset) return std::nullopt;
  const auto rank = static_cast<size_t>(view.ndim);
  return DirectView{{static_cast<std::byte*>(view.data) + view.byte_offset,
                     {Shape({view.shape, rank}), Strides({view.strides, rank}), *dtype}},
                    HostLibrary::torch,
                    device};
}

/// A tensor on memory from the heap. This takes a fraction of the time of `torch.from_numpy`.
nb::object make_small_tensor(const TensorLayout& layout, void*& data) {
  struct Owner {
    ManagedTensor managed;
    Shape shape;
    Strides strides;
    std::unique_ptr<std::byte[]> memory;
  };
  constexpr size_t kAlignment = 64;
  size_t room = layout.span_bytes() + kAlignment;
  auto owner = std::make_unique<Owner>(Owner{
      {}, layout.shape(), layout.strides(), std::make_unique_for_overwrite<std::byte[]>(room)});
  data = owner->memory.get();
  std::align(kAlignment, layout.span_bytes(), data, room);
  owner->managed.context = owner.get();
  owner->managed.deleter = [](ManagedTensor* managed) {
    delete static_cast<Owner*>(managed->context);
  };
  const auto bits = static_cast<uint8_t>(8 * layout.element_size());
  owner->managed.tensor = {
      .data = data,
      .device = {nb::device::cpu::value, 0},
      .ndim = layout.rank(),
      .dtype = {static_cast<uint8_t>(kCodes[static_cast<size_t>(layout.dtype())]), bits, 1},
      .shape = owner->shape.begin(),
      .strides = owner->strides.begin()};
  void* tensor = nullptr;
  if (torch->api->adopt(&owner.release()->managed, &tensor) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(tensor));
}

}  // namespace

void prepare_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

void prepare_torch() {
  if (torch == nullptr) torch = new Torch;
}

std::optional<DType> dtype_from(nb::dlpack::dtype dtype) {
  for (size_t i = 0; i < kCodes.size(); ++i) {
    const bool same =
        static_cast<Code>(dtype.code) == kCodes[i] && dtype.bits == 8 * size_of(kAllDTypes[i]);
    if (same && dtype.lanes == 1) return kAllDTypes[i];
  }
  return std::nullopt;
}

int device_from(nb::dlpack::device device) {
  switch (device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return kHost;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return device.device_id;
    default: return kForeign;
  }
}

bool is_number(nb::handle value) {
  if (PyArray_CheckExact(value.ptr()) || value.is_none())
    return false;  // The usual cases, quickly.
  return PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr()) ||
         PyArray_IsScalar(value.ptr(), Generic);
}

std::optional<DirectView> view_ordinary(nb::handle array, bool written) {
  if (PyArray_CheckExact(array.ptr()))
    return view_numpy(reinterpret_cast<PyArrayObject*>(array.ptr()), written);
  if (torch == nullptr) return std::nullopt;
  const nb::handle type = array.type();
  return type.is(torch->tensor_type) || type.is(torch->parameter_type) ? view_torch(array)
                                                                       : std::nullopt;
}

void increment_versions(nb::handle tensors) { torch->increment_version(tensors); }

nb::object make_host_array(HostLibrary library, const TensorLayout& layout, void*& data) {
  const auto bytes = static_cast<size_t>(layout.span_bytes());
  if (library == HostLibrary::torch && torch->api != nullptr && bytes < kPooledBytes)
    return make_small_tensor(layout, data);
  Strides strides = layout.strides();
  for (int64_t& stride : strides) stride *= layout.element_size();
  data = nullptr;
  nb::capsule block = bytes >= kPooledBytes ? take_pooled(bytes, data) : nb::capsule();
  nb::object array = nb::steal(PyArray_NewFromDescr(
      &PyArray_Type, PyArray_DescrFromType(kNumPyTypes[static_cast<size_t>(layout.dtype())]),
      layout.rank(), layout.shape().begin(), layout.is_contiguous() ? nullptr : strides.begin(),
      data, block.is_valid() ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  auto* const raw = reinterpret_cast<PyArrayObject*>(array.ptr());
  if (raw == nullptr ||
      (block.is_valid() && PyArray_SetBaseObject(raw, block.release().ptr()) != 0)) {
    throw nb::python_error();
  }
  data = PyArray_DATA(raw);

  const bool is_bfloat16 = layout.dtype() == DType::bf16;
  if (library == HostLibrary::numpy) {
    if (!is_bfloat16) return array;
    return array.attr("view")(nb::module_::import_("ml_dtypes").attr("bfloat16"));
  }
  array = torch->from_numpy(array);
  return is_bfloat16 ? array.attr("view")(torch->module.attr("bfloat16")) : array;
}

}  // namespace tenon::python
