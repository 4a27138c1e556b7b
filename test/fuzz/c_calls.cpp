#include "fuzz/c_calls.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <memory>

#include "fuzz/reader.h"
#include "tenon/c_api.h"
#include "tenon/checker.h"

namespace tenon::test {
namespace {

/// A call is run only if no integer in it and no tensor's bytes exceed these. Others are planned.
constexpr int64_t kSmallInteger = 16;
constexpr size_t kSmallBytes = 1 << 14;
constexpr size_t kLongestList = 3;

bool succeeds(tenon_status status) {
  if (status == TENON_UNKNOWN_ERROR || status == TENON_DEVICE_ERROR)
    throw CheckFailure(std::string("a foreign failure: ") + tenon_last_error());
  if (status != TENON_OK && *tenon_last_error() == '\0') throw CheckFailure("no message");
  return status == TENON_OK;
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// One call, which owns all that its C structs point to.
class CCall {
 public:
  explicit CCall(Reader& reader) : reader_(reader) {
    size_t count = 0;
    succeeds(tenon_schema_count(&count));
    succeeds(tenon_schema_at(reader_.below(static_cast<int>(count)), &schema_));
    for (const auto& each : std::span(schema_->parameters, schema_->parameter_count))
      if (reader_.below(4) == 3) parameters_.push_back(parameter(each));
    for (const auto& each : std::span(schema_->inputs, schema_->input_count))
      inputs_.push_back(input(each));
    for (size_t i = 0; i < schema_->output_count; ++i) {
      hints_.push_back(hint());
      outputs_.push_back({lists_.emplace_back(kLongestList).data(), kLongestList});
    }
  }

  bool make(const tenon_handle* handle) {
    tenon_operator* op = nullptr;
    if (!succeeds(tenon_operator_create(handle, schema_->name, parameters_.data(),
                                        parameters_.size(), &op)))
      return false;
    const Owned<tenon_operator> owned(op, tenon_operator_destroy);
    const std::vector<tenon_argument> room = outputs_;
    if (!plan(op) || !is_small_) return false;
    outputs_ = room;
    return run(op);
  }

 private:
  bool plan(const tenon_operator* op) {
    if (!succeeds(tenon_deduce_layout(op, inputs_.data(), inputs_.size(), hints_.data(),
                                      hints_.size(), outputs_.data(), outputs_.size())))
      return false;
    tenon_plan* plan = nullptr;
    size_t planned = 0, asked = 0;
    const bool is_planned = succeeds(tenon_plan_create(
        op, inputs_.data(), inputs_.size(), outputs_.data(), outputs_.size(), &plan, &planned));
    tenon_plan_destroy(plan);
    const bool is_sized = succeeds(tenon_get_workspace_in_bytes(
        op, inputs_.data(), inputs_.size(), outputs_.data(), outputs_.size(), &asked));
    if (is_planned && (!is_sized || planned != asked))
      throw CheckFailure(std::string(schema_->name) + ": a plan and a query disagree");
    return true;
  }

  bool run(const tenon_operator* op) {
    size_t bytes = 0;
    if (!succeeds(tenon_get_allocating_workspace_in_bytes(op, inputs_.data(), inputs_.size(),
                                                          hints_.data(), hints_.size(), &bytes)))
      return false;
    void* const workspace = allocate(bytes);
    const auto allocator = [](void* call, const char* /*name*/, const tenon_tensor* /*layout*/,
                              size_t size) -> void* {
      return static_cast<CCall*>(call)->allocate(size);
    };
    return succeeds(tenon_exec_allocating(op, inputs_.data(), inputs_.size(), hints_.data(),
                                          hints_.size(), allocator, this, outputs_.data(),
                                          outputs_.size(), workspace, bytes));
  }

  /// Exactly that many bytes, so that a sanitizer sees any overrun. Null if they are many.
  std::byte* allocate(size_t bytes) {
    return bytes <= kSmallBytes ? memory_.emplace_back(bytes).data() : nullptr;
  }

  int64_t integer() {
    const int64_t value = reader_.integer();
    is_small_ &= value >= -kSmallInteger && value <= kSmallInteger;
    return value;
  }

  double real() {
    using Limits = std::numeric_limits<double>;
    constexpr double kOdd[] = {0.5, 1e-5, -0.25, 1e30, Limits::infinity(), Limits::quiet_NaN()};
    const int kind = reader_.below(12);
    return kind < 6 ? kind : kOdd[kind - 6];
  }

  /// Mostly f32, and sometimes not a dtype at all.
  int32_t dtype() {
    const int kind = reader_.below(24);
    return kind < 8 ? TENON_F32 : kind < 12 ? TENON_I64 : kind - 13;
  }

  /// Every field is filled, and `kind` says which one counts. That is mostly the right one.
  tenon_parameter parameter(const tenon_parameter_schema& schema) {
    std::vector<int64_t>& list = numbers_.emplace_back(reader_.rank());
    std::ranges::generate(list, [&] { return integer(); });
    const auto choice =
        static_cast<size_t>(reader_.below(static_cast<int>(schema.choice_count) + 1));
    const bool is_wrong = schema.default_value.kind == TENON_VALUE_NONE || reader_.below(8) == 7;
    return {schema.default_value.name,
            is_wrong ? reader_.below(TENON_VALUE_LIST + 2) : schema.default_value.kind,
            integer(),
            real(),
            choice < schema.choice_count ? schema.choices[choice] : "all",
            list.data(),
            list.size()};
  }

  /// Changes a little of the previous tensor, since the tensors of a valid call are alike.
  tenon_tensor tensor() {
    const int change = reader_.below(8);
    if (change == 1 || change == 2 || previous_.rank < 0) {
      previous_.rank = reader_.rank();
      for (int64_t& extent : std::span(previous_.shape, std::min(previous_.rank, TENON_MAX_RANK)))
        extent = integer();
    }
    if (change == 2 || change == 3) previous_.dtype = dtype();
    if (change == 4) previous_.shape[reader_.below(TENON_MAX_RANK)] = integer();
    tenon_tensor made = previous_;
    succeeds(tenon_tensor_init(&made, nullptr, previous_.dtype, previous_.rank, previous_.shape));
    if (change == 5) made.strides[reader_.below(4)] = integer();
    size_t bytes = 0;
    if (succeeds(tenon_tensor_bytes(&made, &bytes))) fill(made, bytes);
    return made;
  }

  void fill(tenon_tensor& tensor, size_t bytes) {
    const TensorLayout layout(Dims(std::span(tensor.shape, tensor.rank)),
                              Dims(std::span(tensor.strides, tensor.rank)),
                              static_cast<DType>(tensor.dtype));
    std::byte* const memory = allocate(bytes);
    is_small_ &= bytes <= kSmallBytes && layout.numel() <= int64_t{kSmallBytes};
    if (memory == nullptr) return;
    tensor.data = memory + layout.bytes_before_origin();
    // The rest stays zero, which is a valid index and a valid length.
    for (int n = reader_.below(4); n > 0; --n) {
      const size_t at = reader_.below(256) % bytes;
      memory[at] = static_cast<std::byte>(reader_.below(tensor.dtype == TENON_BOOLEAN ? 2 : 256));
    }
  }

  tenon_argument input(const tenon_tensor_schema& schema) {
    const bool is_usual = reader_.below(4) < 3;
    const size_t usual = schema.kind == TENON_TENSOR_OPTIONAL ? 0 : 1;
    const size_t other =
        schema.kind == TENON_TENSOR_LIST ? reader_.below(kLongestList + 1) : 1 - usual;
    std::vector<tenon_tensor>& list = lists_.emplace_back(is_usual ? usual : other);
    std::ranges::generate(list, [&] { return tensor(); });
    return {list.data(), list.size()};
  }

  tenon_hint hint() {
    const int kind = reader_.below(8);
    if (kind < 4) return {};
    const tenon_tensor like = tensor();
    tenon_hint made{true, kind % 2 == 1, kind >= 6, like.dtype, like.rank, {}};
    std::ranges::copy(like.shape, made.shape);
    return made;
  }

  Reader& reader_;
  const tenon_schema* schema_ = nullptr;
  bool is_small_ = true;
  tenon_tensor previous_{nullptr, TENON_F32, -1, {}, {}};
  std::vector<tenon_parameter> parameters_;
  std::vector<tenon_argument> inputs_, outputs_;
  std::vector<tenon_hint> hints_;
  std::deque<std::vector<int64_t>> numbers_;
  std::deque<std::vector<tenon_tensor>> lists_;
  std::deque<std::vector<std::byte>> memory_;
};

}  // namespace

bool fuzz_c_call(std::span<const uint8_t> bytes) {
  tenon_handle* handle = nullptr;
  succeeds(tenon_handle_create("naive", nullptr, 0, &handle));
  const Owned<tenon_handle> owned(handle, tenon_handle_destroy);
  Reader reader(bytes);
  return CCall(reader).make(handle);
}

}  // namespace tenon::test
