#include "common/c_api/boundary.h"

#include <algorithm>
#include <new>

#include "tenon/version.h"

namespace tenon::detail::c_api {
namespace {

static_assert(TENON_MAX_RANK == kMaxRank && TENON_F64 + 1 == kAllDTypes.size());

thread_local std::string last_message;
thread_local const char* last_error = "";

tenon_status record(tenon_status status, const char* message) noexcept {
  try {
    last_message = message;
    last_error = last_message.c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory, even for the message of an error";
  }
  return status;
}

ParameterValue value_from(const tenon_parameter& given) {
  switch (given.kind) {
    case TENON_VALUE_NONE: return {};
    case TENON_VALUE_BOOLEAN: return given.integer != 0;
    case TENON_VALUE_INTEGER: return given.integer;
    case TENON_VALUE_UNSIGNED: return static_cast<uint64_t>(given.integer);
    case TENON_VALUE_REAL: return given.real;
    case TENON_VALUE_TEXT: return required_text(given.text, given.name);
    case TENON_VALUE_LIST: return Dims(array_of(given.list, given.list_size, given.name));
    default: fail("{} has the kind {}, which is not a tenon_value_kind", given.name, given.kind);
  }
}

}  // namespace

tenon_status guarded(FunctionRef<void()> body) noexcept {
  try {
    body();
    return TENON_OK;
  } catch (const LayoutError& error) {
    return record(TENON_LAYOUT_ERROR, error.what());
  } catch (const IndexError& error) {
    return record(TENON_INDEX_ERROR, error.what());
  } catch (const UnsupportedError& error) {
    return record(TENON_UNSUPPORTED_ERROR, error.what());
  } catch (const DeviceError& error) {
    return record(TENON_DEVICE_ERROR, error.what());
  } catch (const std::bad_alloc& error) {
    return record(TENON_OUT_OF_MEMORY, error.what());
  } catch (const std::exception& error) {
    return record(TENON_UNKNOWN_ERROR, error.what());
  } catch (...) {
    return record(TENON_UNKNOWN_ERROR, "something was thrown that is not a std::exception");
  }
}

std::vector<NamedParameter> parameters_from(const tenon_parameter* first, size_t count) {
  std::vector<NamedParameter> parameters;
  for (const tenon_parameter& given : array_of(first, count, "parameters")) {
    const std::string name(required_text(given.name, "the name of a parameter"));
    parameters.push_back({name, value_from(given)});
  }
  return parameters;
}

DType dtype_from(int32_t dtype) {
  require(dtype >= 0 && dtype < std::ssize(kAllDTypes), "dtype = {} is not a tenon_dtype", dtype);
  return static_cast<DType>(dtype);
}

Dims dims_from(const int64_t* values, int64_t count) {
  require(count >= 0 && count <= kMaxRank, "rank = {} must be from 0 to {}", count, kMaxRank);
  return Dims(array_of(values, static_cast<size_t>(count), "shape"));
}

TensorLayout layout_from(const tenon_tensor& tensor) {
  return {dims_from(tensor.shape, tensor.rank), dims_from(tensor.strides, tensor.rank),
          dtype_from(tensor.dtype)};
}

void store_layout(const TensorLayout& layout, tenon_tensor& tensor) {
  tensor = {tensor.data, static_cast<int32_t>(layout.dtype()), layout.rank(), {}, {}};
  std::copy(layout.shape().begin(), layout.shape().end(), tensor.shape);
  std::copy(layout.strides().begin(), layout.strides().end(), tensor.strides);
}

}  // namespace tenon::detail::c_api

const char* tenon_last_error() { return tenon::detail::c_api::last_error; }

const char* tenon_version() { return tenon::version().data(); }
