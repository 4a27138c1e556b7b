#include <cstring>

#include "common/c_api/boundary.h"

namespace tenon::detail::c_api {
namespace {

/// The binary layout of DLPack's DLTensor, which is the same in all its versions. With this,
/// neither Tenon nor its users need DLPack's header.
struct DlpackTensor {
  enum DeviceType : int32_t { kCpu = 1, kCuda = 2, kCudaHost = 3, kCudaManaged = 13 };
  enum TypeCode : uint8_t { kInt = 0, kUnsigned = 1, kFloat = 2, kBfloat = 4, kBool = 6 };

  void* data;
  int32_t device_type, device_id;
  int32_t rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t* shape;
  int64_t* strides;  ///< Null for row-major.
  uint64_t byte_offset;
};

uint8_t dlpack_code(DType dtype) {
  switch (dtype) {
    case DType::boolean: return DlpackTensor::kBool;
    case DType::u8: return DlpackTensor::kUnsigned;
    case DType::bf16: return DlpackTensor::kBfloat;
    case DType::f16:
    case DType::f32:
    case DType::f64: return DlpackTensor::kFloat;
    case DType::i8:
    case DType::i16:
    case DType::i32:
    case DType::i64: break;
  }
  return DlpackTensor::kInt;
}

DType dlpack_dtype(const DlpackTensor& tensor) {
  for (const DType dtype : kAllDTypes) {
    if (tensor.code == dlpack_code(dtype) && tensor.bits == 8 * size_of(dtype) && tensor.lanes == 1)
      return dtype;
  }
  fail("Tenon has no dtype for DLPack's code {} with {} bits and {} lanes", tensor.code,
       tensor.bits, tensor.lanes);
}

bool can_reach(const HandleInfo& handle, const DlpackTensor& tensor) {
  switch (tensor.device_type) {
    case DlpackTensor::kCpu: return handle.backend != Backend::cuda;
    case DlpackTensor::kCuda:
      return tensor.device_id == handle.device && handle.backend == Backend::cuda;
    case DlpackTensor::kCudaHost:
    case DlpackTensor::kCudaManaged: return true;
    default: return false;
  }
}

}  // namespace
}  // namespace tenon::detail::c_api

using namespace tenon::detail::c_api;

tenon_status tenon_tensor_init(tenon_tensor* tensor, void* data, int32_t dtype, int32_t rank,
                               const int64_t* shape) {
  return guarded([&] {
    const tenon::TensorLayout layout(dims_from(shape, rank), dtype_from(dtype));
    required(tensor, "tensor").data = data;
    store_layout(layout, *tensor);
  });
}

tenon_status tenon_tensor_bytes(const tenon_tensor* tensor, size_t* bytes) {
  return guarded(
      [&] { required(bytes, "bytes") = layout_from(required(tensor, "tensor")).span_bytes(); });
}

tenon_status tenon_tensor_from_dlpack(const tenon_handle* handle, const void* dl_tensor,
                                      tenon_tensor* tensor) {
  return guarded([&] {
    DlpackTensor given{};
    std::memcpy(&given, &required(static_cast<const char*>(dl_tensor), "dl_tensor"), sizeof(given));
    const tenon::Handle& on = required(handle, "handle").handle;
    tenon::detail::require(can_reach(on.info(), given),
                           "the tensor is on DLPack's device {}:{}, which {} cannot reach",
                           given.device_type, given.device_id, on);
    const tenon::Shape shape = dims_from(given.shape, given.rank);
    const tenon::DType dtype = dlpack_dtype(given);
    const auto layout =
        given.strides == nullptr
            ? tenon::TensorLayout(shape, dtype)
            : tenon::TensorLayout(shape, dims_from(given.strides, given.rank), dtype);
    required(tensor, "tensor").data =
        given.data == nullptr ? nullptr : static_cast<char*>(given.data) + given.byte_offset;
    store_layout(layout, *tensor);
  });
}

tenon_status tenon_tensor_to_dlpack(const tenon_handle* handle, tenon_tensor* tensor,
                                    void* dl_tensor) {
  return guarded([&] {
    const tenon::HandleInfo& info = required(handle, "handle").handle.info();
    const tenon::TensorLayout layout = layout_from(required(tensor, "tensor"));
    const bool on_gpu = info.backend == tenon::Backend::cuda;
    const DlpackTensor made{tensor->data,
                            on_gpu ? DlpackTensor::kCuda : DlpackTensor::kCpu,
                            on_gpu ? info.device : 0,
                            layout.rank(),
                            dlpack_code(layout.dtype()),
                            static_cast<uint8_t>(8 * layout.element_size()),
                            1,
                            tensor->shape,
                            tensor->strides,
                            0};
    std::memcpy(&required(static_cast<char*>(dl_tensor), "dl_tensor"), &made, sizeof(made));
  });
}
