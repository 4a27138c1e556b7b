#include <array>

#include "drivers/spec.h"
#include "support/backends.h"

// Operators as values: schemas, creation by name, and plans.

namespace tenon::test {
namespace {

using testing::ElementsAre;

TEST(Schemas, DescribeParametersAndTensors) {
  const Schema& schema = *find_operator("CondTake");
  EXPECT_EQ(schema.family, "selection");
  EXPECT_TRUE(schema.has_dynamic_outputs);
  EXPECT_EQ(schema.capacity, 0U);
  EXPECT_TRUE(schema.parameters[0].is_optional && schema.parameters[0].default_value.is_none());
  EXPECT_EQ(schema.parameters[1].default_value, ParameterValue(-1));
  EXPECT_EQ(schema.outputs[1].kind, TensorKind::optional);

  const Schema& loss = *find_operator("CrossEntropy");
  EXPECT_THAT(loss.parameters[3].choices, ElementsAre("mean", "sum", "none"));
  EXPECT_EQ(loss.outputs[0].in_place, std::nullopt);
  EXPECT_EQ(loss.outputs[1].in_place, 0U);
  EXPECT_THAT(loss.backward, ElementsAre("CrossEntropyBackward"));
  EXPECT_EQ(find_operator("Concat")->inputs[0].kind, TensorKind::list);
  EXPECT_EQ(find_operator("Nothing"), nullptr);
}

TEST(Schemas, EveryOperatorHasASpecAndEverySpecAnOperator) {
  for (const Schema& schema : operators()) {
    if (schema.family.empty()) continue;  // Another test has registered it.
    EXPECT_TRUE(all_specs().contains(std::string(schema.name))) << schema.name;
  }
  for (const auto& [name, spec] : all_specs()) EXPECT_NE(find_operator(name), nullptr) << name;
}

TEST(Schemas, ParametersSurviveTheWayThroughTheirNames) {
  Generator random(1);
  for (const auto& [name, spec] : all_specs()) {
    for (int i = 0; i < 10; ++i) {
      const AnyOperator op = spec->generate(random).subject->op;
      EXPECT_EQ(to_string(op.handle().create_operator(name, op.parameters())), to_string(op));
    }
  }
}

class TunedKernels : public OnEachBackend {};

TEST_P(TunedKernels, ExistForEveryOperator) {
  for (const auto& [name, spec] : all_specs())
    EXPECT_FALSE(handle().create_operator(name).kernels().empty()) << name;
}

INSTANTIATE_TEST_SUITE_P(, TunedKernels, all_backends(), testing::PrintToStringParamName());

TEST(ByName, TakesEachTypeOfParameter) {
  const Handle handle = Handle::naive();
  const auto same = [&](const AnyOperator& op, const auto& param) {
    EXPECT_EQ(to_string(op), to_string(param));
    EXPECT_EQ(to_string(AnyOperator(handle.create_operator(param))), to_string(param));
  };
  same(handle.create_operator("GatherND", {{"batch_dims", 0}}), GatherND{});
  same(handle.create_operator(std::string("Gather"), {{"bounds", "skip"}}),
       Gather{0, Bounds::skip});
  same(handle.create_operator("Gather", {{"bounds", Bounds::skip}}), Gather{0, Bounds::skip});
  same(handle.create_operator("Convolution", {{"stride", {2, 1}}, {"padding", 1}, {"relu", true}}),
       Convolution{.stride = {2, 1}, .padding = {1}, .relu = true});
  same(handle.create_operator("Reduce", {{"axes", Dims{}}}), Reduce{.axes = {}});
  same(handle.create_operator("Reduce", {{"axes", "all"}}), Reduce{});
  same(handle.create_operator("Dropout", {{"probability", 1}, {"seed", UINT64_MAX}}),
       Dropout{1, UINT64_MAX});
  same(handle.create_operator("Fill", {{"value", INT64_MAX}}), Fill{INT64_MAX});
  same(handle.create_operator("Sgd", {{"copy_dtype", DType::bf16}}),
       Sgd{.copy_dtype = DType::bf16});
  same(handle.create_operator("Unique", {{"capacity", std::nullopt}}), Unique{});
  EXPECT_EQ(handle.create_operator("TopK").parameter("k"), ParameterValue(1));
}

TEST(ByName, SaysWhatIsWrong) {
  const auto refuses = [](const char* name, const std::vector<NamedParameter>& parameters,
                          const char* message) {
    EXPECT_THAT([&] { Handle::naive().create_operator(name, parameters); },
                testing::ThrowsMessage<LayoutError>(std::string(message)));
  };
  refuses("Nothing", {}, "there is no operator 'Nothing'");
  refuses("gather_nd", {}, "there is no operator 'gather_nd'; did you mean 'GatherND'?");
  refuses("Sort", {{"dim", 0}}, "Sort: it has no parameter 'dim'; it has axis, descending");
  refuses("Sort", {{"axis", 0}, {"axis", 1}}, "Sort: axis is given twice");
  refuses("Sort", {{"axis", 0.5}}, "Sort: axis = 0.5 must be an integer");
  refuses("Sort", {{"axis", int64_t{1} << 32}}, "Sort: axis = 4294967296 is out of range");
  refuses("Sort", {{"descending", "yes"}}, "Sort: descending = yes must be true or false");
  refuses("Dropout", {{"seed", -1}}, "Dropout: seed = -1 is out of range");
  refuses("Gather", {{"bounds", "clip"}},
          "Gather: bounds = clip must be one of strict, wrap, skip");
  refuses("Attention", {{"scale", "big"}}, "Attention: scale = big must be a number, or none");
  EXPECT_THAT(
      [] {
        Handle::naive().create_operator(Gather{0, static_cast<Bounds>(3)});
      },
      throws<LayoutError>("Gather: bounds = 3 is not a value of its enum"));
}

class AsValues : public OnEachBackend {};

TEST_P(AsValues, RunByPosition) {
  const DeviceTensor src(handle(), iota({2, 3}));
  const DeviceTensor index(handle(), i64({2, 2}, {0, 2, 1, 0}));
  const AnyOperator op = handle().create_operator("GatherND");
  const auto layouts = op.deduce_layout({src.layout(), index.layout()});
  const DeviceTensor dst(handle(), zeros(layouts[0]->shape()));
  const Buffer scratch(handle(),
                       op.get_workspace_in_bytes({src.layout(), index.layout()}, layouts));
  op.exec(std::vector{src.tensor(), index.tensor()}, {dst.tensor()}, scratch.workspace());
  EXPECT_EQ(dst.read(), f32({2}, {2, 3}));

  EXPECT_THAT([&] { op.exec({src.tensor()}, {dst.tensor()}); },
              throws<LayoutError>("GatherND: index is missing"));
  EXPECT_THAT([&] { op.deduce_layout(std::vector(3, src.layout())); },
              throws<LayoutError>("GatherND: it has 2 inputs, not 3"));
  EXPECT_THAT(([&] {
                op.deduce_layout({{src.layout(), src.layout()}, index.layout()});
              }),
              throws<LayoutError>("GatherND: src is one tensor, not a list of 2"));
}

TEST_P(AsValues, AllocateListsAndExactOutputs) {
  std::vector<Buffer> owned;
  const auto allocate = [&](const TensorLayout& layout) {
    return owned.emplace_back(handle(), layout.span_bytes()).data();
  };
  const DeviceTensor x(handle(), f32({3}, {0, 4, 2}));
  const DeviceTensor rate(handle(), f32({}, {0.5}));
  const Buffer scratch(handle(), 1 << 16);
  const std::vector<ConstTensorND> two(2, x.tensor());
  const auto stepped = handle().create_operator("Sgd").exec({two, two, {}, rate.tensor()}, allocate,
                                                            scratch.workspace());
  ASSERT_EQ(stepped[0].size(), 2U);
  HostTensor second = zeros({3});
  owned.at(1).download(second.view().data, 12);
  EXPECT_EQ(second, f32({3}, {0, 2, 1}));

  const auto taken =
      handle()
          .create_operator("CondTake")
          .exec({x.tensor(), x.tensor()}, allocate, scratch.workspace(), {{}, LayoutHint{}});
  EXPECT_EQ(taken[1]->layout, TensorLayout({2}, DType::i64));
}

TEST_P(AsValues, APlanRunsItsLayoutsAndNoOthers) {
  const DeviceTensor src(handle(), f32({2, 2}, {1, 4, 3, 2}));
  const DeviceTensor dst(handle(), zeros({2, 2}));
  const TensorND turned = src.tensor().permute({1, 0});
  const auto op = handle().create_operator<Cumsum>();
  const auto typed = op.prepare({turned.layout}, {dst.layout()});
  EXPECT_EQ(typed.kernel(), op.explain({turned.layout}, {dst.layout()}).kernel);
  EXPECT_EQ(typed.workspace_bytes(), op.get_workspace_in_bytes({turned.layout}, {dst.layout()}));
  const Buffer scratch(handle(), typed.workspace_bytes());
  typed.run({.src = turned}, {.dst = dst.tensor()}, scratch.workspace());
  EXPECT_EQ(dst.read(), f32({2, 2}, {1, 4, 4, 6}));

  const Plan& plan = typed;
  dst.write(zeros({2, 2}));
  EXPECT_THAT(
      [&] { plan.run({src.tensor()}, {dst.tensor()}, scratch.workspace()); },
      throws<LayoutError>("src is f32[2,2], but the plan was prepared for f32[2,2] strides"));
  EXPECT_THAT([&] { plan.run({turned}, {src.tensor()}, scratch.workspace()); },
              throws<LayoutError>("overlaps"));
  EXPECT_THAT([&] { plan.run({turned}, {TensorND(nullptr, dst.layout())}, scratch.workspace()); },
              throws<LayoutError>("has a null pointer"));
  if (plan.workspace_bytes() > 0) {
    EXPECT_THAT([&] { plan.run({turned}, {dst.tensor()}); },
                throws<LayoutError>("the workspace has 0 bytes"));
  }
  EXPECT_EQ(dst.read(), zeros({2, 2}));
  plan.run({turned}, {dst.tensor()}, scratch.workspace());
  EXPECT_EQ(dst.read(), f32({2, 2}, {1, 4, 4, 6}));
  EXPECT_THROW(op.prepare({turned.layout}, {{{3}, DType::f32}}), LayoutError);
}

TEST_P(AsValues, EveryOperatorGivesTheSameThroughAPlan) {
  Generator random(2);
  for (const auto& [name, spec] : all_specs()) {
    const AnyCase& given = spec->answers.at(0);
    const auto inputs =
        detail::map_items(given.inputs, [&](const Input& x) { return x(DType::f32, random); });
    const AnyOperator op = given.subject->op.on(handle());
    const auto in = detail::map_items(inputs, [](const HostTensor& x) { return x.layout(); });
    const detail::Layouts out = given.subject->deduce(handle(), in, /*in_f64=*/false);
    // x86 leaves f64 to the reference, which this handle does not allow.
    if (op.explain(in, out).kernel.empty()) continue;
    const Plan plan = op.prepare(in, out);
    detail::Subject planned = *given.subject;
    planned.stand_in = [&](const auto& from, const auto& to, Workspace scratch) {
      plan.run(from, to, scratch);
    };
    planned.stand_in_workspace = [&](const auto&, const auto&) { return plan.workspace_bytes(); };
    std::set<std::string> reached;
    const detail::CheckSettings settings{
        .tolerance = given.tolerance ? given.tolerance : spec->tolerance, .contract = false};
    detail::check(planned, *given.subject, handle(), settings, inputs, reached);
    EXPECT_FALSE(reached.empty()) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(, AsValues, all_backends(), testing::PrintToStringParamName());

}  // namespace
}  // namespace tenon::test
