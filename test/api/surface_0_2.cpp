// A program written against what release 0.2.0 added. It is compiled and linked, and never edited
// except to add to it: if it stops building, the library has broken its users.

#include <tenon/c_api.h>
#include <tenon/extension.h>
#include <tenon/tenon.h>

#include <type_traits>

using namespace tenon;

namespace {

/// Compiles only if the value has exactly this type.
template <class T, class Given>
void is(const Given& /*value*/) {
  static_assert(std::is_same_v<T, Given>);
}

/// Compiles only if the function has exactly this type, and links only if the library has it.
template <class... Parameters>
void takes(std::type_identity_t<tenon_status (*)(Parameters...)> function) {
  [[maybe_unused]] const volatile auto kept = function;
}

template <class Enum>
constexpr bool count_from_zero(std::initializer_list<Enum> values) {
  int position = 0;
  return std::ranges::all_of(values, [&](Enum x) { return static_cast<int>(x) == position++; });
}

static_assert(count_from_zero({ParameterType::boolean, ParameterType::integer, ParameterType::real,
                               ParameterType::scalar, ParameterType::dims, ParameterType::axes,
                               ParameterType::dtype, ParameterType::enumeration}));
static_assert(count_from_zero({TensorKind::required, TensorKind::optional, TensorKind::list}));
static_assert(count_from_zero({TENON_TENSOR_REQUIRED, TENON_TENSOR_OPTIONAL, TENON_TENSOR_LIST}));
static_assert(count_from_zero({TENON_CALL_STARTED, TENON_CALL_FINISHED, TENON_CALL_FAILED}));
static_assert(count_from_zero({TENON_BOOLEAN, TENON_U8, TENON_I8, TENON_I16, TENON_I32, TENON_I64,
                               TENON_F16, TENON_BF16, TENON_F32, TENON_F64}));
static_assert(count_from_zero({TENON_VALUE_NONE, TENON_VALUE_BOOLEAN, TENON_VALUE_INTEGER,
                               TENON_VALUE_UNSIGNED, TENON_VALUE_REAL, TENON_VALUE_TEXT,
                               TENON_VALUE_LIST}));
static_assert(TENON_OK == 0 && TENON_MAX_RANK >= 8);

void use_schemas() {
  is<std::vector<Schema>>(operators());
  const Schema& schema = *find_operator("Sort");
  is<bool>(schema.name == schema.family || schema.has_dynamic_outputs || schema.backward.empty());
  is<std::optional<size_t>>(schema.capacity);
  const ParameterSchema& parameter = schema.parameters[0];
  is<bool>(parameter.name == parameter.choices[0] || parameter.is_optional);
  is<ParameterType>(parameter.type);
  is<const int64_t*>(parameter.default_value.get_if<int64_t>());
  is<bool>(parameter.default_value.is_none() || to_string(parameter.default_value).empty());
  is<bool>(schema.inputs[0].name.empty() || schema.inputs[0].kind == TensorKind::list);
  is<std::optional<size_t>>(schema.outputs[0].in_place);
}

void use_operators_as_values(const Handle& handle, const TensorND& x, Workspace workspace) {
  const AnyOperator op = handle.create_operator("Softmax", {{"axis", 0}});
  is<AnyOperator>(handle.create_operator(op.schema().name, op.parameters()).on(op.handle()));
  is<ParameterValue>(op.parameter("axis"));
  is<TensorLayout>(*op.deduce_layout({x.layout}, {LayoutHint{}})[0]);
  is<size_t>(op.get_workspace_in_bytes({x.layout}, {x.layout}));
  is<size_t>(op.get_workspace_in_bytes({x.layout}));
  op.check_exec({x.layout}, {x.layout}, 0);
  op.exec(std::vector{x}, {x}, workspace);
  is<TensorND>(*op.exec({x}, [&](const TensorLayout& /*layout*/) { return x.data; })[0]);
  is<Explanation>(op.explain({x.layout}, {x.layout}));
  is<std::string_view>(op.pinned(op.kernels()[0]).with_workspace_limit(0).pinned_kernel());
  is<std::string>(to_string(op.tuned({x}, {x}, workspace)));

  const Plan plan = op.prepare({x.layout}, {x.layout});
  plan.run({x}, {x}, workspace);
  is<bool>(plan.kernel() == plan.op().pinned_kernel() || plan.workspace_bytes() == 0);
  is<bool>(*plan.input_layouts()[0] == *plan.output_layouts()[0]);
  const Operator<Softmax> typed = handle.create_operator<Softmax>();
  typed.prepare({x.layout}, {x.layout}).run({.src = x}, {.dst = x}, workspace);
  is<AnyOperator>(AnyOperator(typed));

  struct FrameworksTensor : TensorND {};
  op.exec(std::vector<FrameworksTensor>(1), {x});
}

Handle use_handles() {
  const ParallelFor pool = [](int count, const std::function<void(int)>& task) { task(count - 1); };
  return Handle::x86({.allow_winograd = true}, pool).with_hook([](const CallEvent& event) {
    is<bool>(event.stage == CallEvent::Stage::failed || event.kernel == event.op.schema().name);
    is<bool>(event.inputs[0][0].data == event.outputs[0][0].data || event.workspace_bytes == 0);
    is<double>(event.seconds);
    is<std::string>(to_string(event));
  });
}

void use_own_kernels() {
  using Call = KernelCall<Softmax>;
  register_kernel<Softmax>(
      Backend::x86,
      {.name = "mine",
       .packing = {.contiguous = {"src"}, .dense = {}, .alike = {"dst"}, .images = {}},
       .declines = [](const Call& call) { return call.param.log ? "no logarithms" : nullptr; },
       .workspace = [](const Call& call) -> size_t { return call.in.src.layout.numel(); },
       .run =
           [](const Call& call) {
             is<bool>(call.handle_info().allow_winograd ||
                      call.workspace().data == call.out.dst.data);
             call.size_outputs([] { return 0; });
             call.parallel_for(1, 1, [](int64_t /*begin*/, int64_t /*end*/) {});
           }});
  unregister_kernel<Softmax>("mine");
}

void use_c() {
  using H = const tenon_handle*;
  using Op = const tenon_operator*;
  using Tensors = const tenon_argument*;
  using Values = const tenon_parameter*;
  using Hints = const tenon_hint*;
  using Allocator = void* (*)(void*, const char*, const tenon_tensor*, size_t);
  using Pool = void (*)(void*, int, void (*)(void*, int), void*);
  using Hook = void (*)(void*, const tenon_call_event*);
  is<const char*>(tenon_last_error());
  is<const char*>(tenon_version());
  is<void*>(tenon_buffer_data(nullptr));
  tenon_buffer_destroy(nullptr);
  tenon_plan_destroy(nullptr);
  tenon_operator_destroy(nullptr);
  tenon_handle_destroy(nullptr);
  takes<const char*, Values, size_t, tenon_handle**>(tenon_handle_create);
  takes<Values, size_t, Pool, void*, tenon_handle**>(tenon_handle_create_on_pool);
  takes<H, void*, tenon_handle**>(tenon_handle_on_stream);
  takes<H, Hook, void*, tenon_handle**>(tenon_handle_with_hook);
  takes<H>(tenon_handle_check);
  takes<H>(tenon_handle_sync);
  takes<H, size_t, tenon_buffer**>(tenon_buffer_create);
  takes<const tenon_buffer*, const void*, size_t>(tenon_buffer_upload);
  takes<const tenon_buffer*, void*, size_t>(tenon_buffer_download);
  takes<tenon_tensor*, void*, int32_t, int32_t, const int64_t*>(tenon_tensor_init);
  takes<const tenon_tensor*, size_t*>(tenon_tensor_bytes);
  takes<H, const void*, tenon_tensor*>(tenon_tensor_from_dlpack);
  takes<H, tenon_tensor*, void*>(tenon_tensor_to_dlpack);
  takes<size_t*>(tenon_schema_count);
  takes<size_t, const tenon_schema**>(tenon_schema_at);
  takes<const char*, const tenon_schema**>(tenon_schema_find);
  takes<H, const char*, Values, size_t, tenon_operator**>(tenon_operator_create);
  takes<Op, const char*, tenon_operator**>(tenon_operator_pinned);
  takes<Op, size_t, tenon_operator**>(tenon_operator_with_workspace_limit);
  takes<Op, Tensors, size_t, Hints, size_t, tenon_argument*, size_t>(tenon_deduce_layout);
  takes<Op, Tensors, size_t, Tensors, size_t, size_t*>(tenon_get_workspace_in_bytes);
  takes<Op, Tensors, size_t, Tensors, size_t, const char**>(tenon_explain);
  takes<Op, Tensors, size_t, Tensors, size_t, void*, size_t>(tenon_exec);
  takes<Op, Tensors, size_t, Hints, size_t, size_t*>(tenon_get_allocating_workspace_in_bytes);
  takes<Op, Tensors, size_t, Hints, size_t, Allocator, void*, tenon_argument*, size_t, void*,
        size_t>(tenon_exec_allocating);
  takes<Op, Tensors, size_t, Tensors, size_t, tenon_plan**, size_t*>(tenon_plan_create);
  takes<const tenon_plan*, Tensors, size_t, Tensors, size_t, void*, size_t>(tenon_plan_run);

  tenon_tensor tensor{nullptr, TENON_F32, 1, {2}, {1}};
  is<tenon_argument>(tenon_argument{&tensor, 1});
  is<tenon_hint>(tenon_hint{true, true, true, TENON_F32, 1, {2}});
  is<Values>(std::array{tenon_boolean("", true), tenon_integer("", 1), tenon_real("", 0.5),
                        tenon_text("", ""), tenon_list("", tensor.shape, 1)}
                 .cbegin());
}

}  // namespace

int main(int argc, char** /*argv*/) {
  if (argc < 100) return 0;  // The calls are there to be compiled and linked, not run.
  use_schemas();
  use_operators_as_values(use_handles(), {}, {});
  use_own_kernels();
  use_c();
}
