// A program written against release 0.1.0. It is compiled and linked, and never edited except to
// add to it: if it stops building, the library has broken its users.

#include <tenon/checker.h>
#include <tenon/tenon.h>

#include <type_traits>

using namespace tenon;

namespace {

/// Compiles only if the value has exactly this type.
template <class T, class Given>
void is(const Given& /*value*/) {
  static_assert(std::is_same_v<T, Given>);
}

template <class Enum>
constexpr bool count_from_zero(std::initializer_list<Enum> values) {
  int position = 0;
  return std::ranges::all_of(values, [&](Enum x) { return static_cast<int>(x) == position++; });
}

static_assert(count_from_zero({Backend::naive, Backend::x86, Backend::cuda}));
static_assert(count_from_zero({Isa::baseline, Isa::sse4, Isa::avx2, Isa::avx512}));
static_assert(count_from_zero({DType::boolean, DType::u8, DType::i8, DType::i16, DType::i32,
                               DType::i64, DType::f16, DType::bf16, DType::f32, DType::f64}));
static_assert(size_of(dtype_of<bfloat16>) == 2 && is_float(dtype_of<float16>));
static_assert(is_index(DType::i32) && kMaxRank >= 8 && kAllDTypes.size() >= 10);
static_assert(visit_dtype(DType::f64, [](auto x) { return sizeof(x); }) == 8);
static_assert(has_dynamic_outputs<NonZero> && Sort::signature.outputs.contains("index"));
static_assert(Scalar(2).is_integer() && Scalar(2).integer() == 2 && Scalar(0.5).real() == 0.5);
static_assert(Axes::all().is_all() && Axes{0, -1}.list().size() == 2);

template <class... Errors>
constexpr bool kAreErrors = (std::is_base_of_v<Error, Errors> && ...);
static_assert(kAreErrors<LayoutError, IndexError, UnsupportedError, DeviceError, CheckFailure>);
static_assert(std::is_base_of_v<std::runtime_error, Error>);

void use_layouts() {
  Dims dims = Dims::filled(1, 2);
  dims.push_back(3);
  is<Dims>(Dims(dims.first(1)).append(dims.from(1)).without(0).with(0, dims.back() + dims[0]));
  const TensorLayout layout(Shape{2, 3}, Strides{3, 1}, DType::f32);
  is<int64_t>(layout.numel() + layout.element_size() + layout.span_bytes() +
              layout.bytes_before_origin() + layout.offset_of({1, 1}) + layout.rank());
  is<bool>(layout.empty() || layout.is_contiguous() || layout.is_dense() ||
           layout.is_equivalent(layout) || layout == TensorLayout() || dims == layout.strides());
  const LayoutSlice part = layout.permute(layout.axis_order()).reshape({6}).slice(0, 0, 6, 2);
  is<int64_t>(part.offset);
  is<TensorLayout>(part.layout.broadcast({2, 3}).collapse());
  is<TensorLayout>(layout.dense_like(layout.shape(), layout.dtype()));
  is<std::string>(to_string(layout) + to_string(dims) + to_string(DType::f32));

  std::array<float, 6> values{};
  const ConstTensorND tensor = TensorND(values.data(), layout);
  is<const float*>(tensor.permute({0, 1}).reshape({6}).slice(0, 0, 3).broadcast({3}).as<float>());
}

void use_handles() {
  const Handle handle = Handle::naive();
  const X86Options x86{.threads = 1,
                       .max_isa = Isa::avx2,
                       .allow_tf32 = false,
                       .allow_nondeterministic = false,
                       .require_tuned = false};
  const CudaOptions cuda{.device = 0,
                         .stream = nullptr,
                         .allow_tf32 = false,
                         .allow_nondeterministic = false,
                         .require_tuned = false};
  is<Handle>(Handle::x86(x86));
  is<Handle>(Handle::cuda(cuda).on_stream(handle.info().stream));
  const HandleInfo& info = handle.info();
  is<bool>(info.backend == Backend::naive && info.isa == Isa::baseline &&
           info.device < info.threads && info.allow_tf32 && info.allow_nondeterministic &&
           info.require_tuned);
  handle.check();
  handle.sync();
  is<std::string>(to_string(handle) + std::string(version()) + build_info().at(0).second);

  const Buffer buffer(handle, 4);
  float value = 0;
  buffer.upload(&value, buffer.size());
  buffer.download(&value, buffer.workspace().size);
  is<bool>(buffer.data() == buffer.tensor({{}, DType::f32}).data);
}

void use_operators(const InputsOf<Sort>& in, const OutputsOf<Sort>& out, Workspace workspace) {
  using Op = Operator<Sort>;
  const Op op = Handle::naive().create_operator<Sort>({.axis = 0});
  const Op::InputLayouts from = input_layouts<Sort>(in);
  const Op::Hints hints = HintsOf<Sort>{.index = LayoutHint{.dtype = DType::i64, .shape = {}}};
  const Op::OutputLayouts to = op.deduce_layout(from, hints);
  op.check_exec(from, output_layouts<Sort>(out), op.get_workspace_in_bytes(from, to));
  is<size_t>(op.get_workspace_in_bytes(from));
  op.exec(Op::Inputs(in), Op::Outputs(out), {.data = workspace.data, .size = workspace.size});
  is<Op::Outputs>(op.exec(in, [](const TensorLayout&) -> void* { return nullptr; }));
  const auto named = [](std::string_view, const TensorLayout&) -> void* { return nullptr; };
  is<Op::Outputs>(op.exec(in, named, workspace, hints));

  const Explanation why = op.explain(from, to);
  const Candidate& first = why.candidates.at(0);
  is<bool>(first.name == why.kernel && first.backend == op.handle().info().backend &&
           first.declined.empty() && first.workspace_bytes == first.repacked.size());
  is<std::string>(to_string(op.explain(from)) + to_string(op.param()));
  const Op pinned = op.pinned(op.kernels().at(0)).with_workspace_limit(0);
  is<std::string_view>(pinned.tuned(in, out, workspace).pinned_kernel());
}

void use_the_checker() {
  Generator random(1);
  is<bool>(random.chance(random.unit()) && random.between(0, 1) > 0 && random.bits() > 0);
  HostTensor values = any_bits().make({2}, DType::f32, random).cast(DType::f64);
  values.set(0, values.get(1));
  values.set_bits(0, values.bits(1));
  HostTensor(values.shape(), values.dtype(), {1, 2}).copy_to(values.view());
  expect_same("x", HostTensor(values.view()), HostTensor::of<double>({2}, {1, 2}));

  Checker<Sort> checker(Handle::naive());
  checker.set_param({}).set_hints({}).set_dtype(0, DType::f32).set_seed(1).set_contract(true);
  checker.set_rng(0, uniform(0, 1)).set_rng(0, uniform_int(0, 1)).set_rng(0, sparse(0.5));
  checker.set_tolerance({.ulps = 1, .terms = 1}).execs({{2}}).exec({values});
  checker.set_launcher([](const Handle&, const std::function<void()>& enqueue) { enqueue(); });
  checker.set_kernel(use_operators, 0);
  is<HostTensor>(checker.run({values}).index);
  is<std::set<std::string>>(checker.reached());
}

}  // namespace

int main(int argc, char** /*argv*/) {
  use_layouts();
  if (argc == 1) return 0;  // The rest has to link, but some of it needs a GPU to run.
  use_handles();
  use_the_checker();
}
