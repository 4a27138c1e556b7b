#include "tenon/c_api.h"

#include <dlpack/dlpack.h>

#include <array>
#include <deque>

#include "support/backends.h"

namespace tenon::test {
namespace {

MATCHER_P2(FailsWith, status, message, "") {
  *result_listener << tenon_last_error();
  return arg == status &&
         std::string_view(tenon_last_error()).find(message) != std::string_view::npos;
}

auto is_refused(const char* message) { return FailsWith(TENON_LAYOUT_ERROR, message); }

class CApi : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(tenon_handle_create("naive", nullptr, 0, &handle), TENON_OK);
    const int64_t four = 4;
    ASSERT_EQ(tenon_tensor_init(&src, values.data(), TENON_F32, 1, &four), TENON_OK);
    ASSERT_EQ(tenon_tensor_init(&dst, results.data(), TENON_F32, 1, &four), TENON_OK);
  }

  void TearDown() override {
    for (tenon_operator* op : made_) tenon_operator_destroy(op);
    tenon_handle_destroy(handle);
  }

  const tenon_operator* make(const char* name,
                             const std::vector<tenon_parameter>& parameters = {}) {
    EXPECT_EQ(tenon_operator_create(handle, name, parameters.data(), parameters.size(),
                                    &made_.emplace_back()),
              TENON_OK)
        << tenon_last_error();
    return made_.back();
  }

  tenon_handle* handle = nullptr;
  std::array<float, 4> values = {1, 0, 3, 4};
  std::array<float, 4> results{};
  tenon_tensor src{}, dst{};
  tenon_argument in{&src, 1}, out{&dst, 1};

 private:
  std::vector<tenon_operator*> made_;
};

TEST_F(CApi, RunsAnOperatorAndAPlan) {
  const tenon_operator* op =
      make("Cumsum", {tenon_boolean("reverse", true), tenon_integer("axis", 0)});
  ASSERT_EQ(tenon_exec(op, &in, 1, &out, 1, nullptr, 0), TENON_OK);
  EXPECT_THAT(results, testing::ElementsAre(8, 7, 7, 4));
  const char* text = nullptr;
  ASSERT_EQ(tenon_explain(op, &in, 1, &out, 1, &text), TENON_OK);
  EXPECT_STREQ(text, "naive: runs, with 0 bytes of workspace");

  tenon_plan* plan = nullptr;
  size_t bytes = 1;
  ASSERT_EQ(tenon_plan_create(op, &in, 1, &out, 1, &plan, &bytes), TENON_OK);
  EXPECT_EQ(bytes, 0U);
  EXPECT_EQ(tenon_plan_run(plan, &in, 1, &in, 1, nullptr, 0), TENON_OK);
  EXPECT_EQ(values, results);
  src.shape[0] = 3;
  EXPECT_THAT(tenon_plan_run(plan, &in, 1, &out, 1, nullptr, 0),
              is_refused("the plan was prepared for"));
  tenon_plan_destroy(plan);
}

TEST_F(CApi, DeducesListsAndHintedOutputs) {
  std::array<tenon_tensor, 2> parts = {src, src};
  const tenon_argument list{parts.data(), 2};
  ASSERT_EQ(tenon_deduce_layout(make("Concat"), &list, 1, nullptr, 0, &out, 1), TENON_OK);
  EXPECT_TRUE(dst.rank == 1 && dst.shape[0] == 8 && dst.data == results.data());

  const tenon_hint hint{false, true, true, TENON_I16, 2, {3, 5}};
  ASSERT_EQ(tenon_deduce_layout(make("Fill"), nullptr, 0, &hint, 1, &out, 1), TENON_OK);
  size_t bytes = 0;
  ASSERT_EQ(tenon_tensor_bytes(&dst, &bytes), TENON_OK);
  EXPECT_EQ(bytes, 30U);
  EXPECT_THAT(tenon_deduce_layout(make("Sort"), &in, 1, nullptr, 0, &out, 1),
              is_refused("Sort: index has room for 0 tensors, but needs it for 1"));
}

TEST_F(CApi, AllocatesTheExactForm) {
  std::deque<std::vector<char>> blocks;
  const auto allocate = [](void* context, const char* /*name*/, const tenon_tensor* layout,
                           size_t bytes) -> void* {
    size_t described = 0;
    EXPECT_EQ(tenon_tensor_bytes(layout, &described), TENON_OK);
    EXPECT_EQ(described, bytes);
    return static_cast<std::deque<std::vector<char>>*>(context)->emplace_back(bytes).data();
  };
  tenon_tensor count{};
  std::array<tenon_argument, 2> outputs = {out, {&count, 1}};
  const tenon_operator* op = make("NonZero");
  size_t bytes = 1;
  ASSERT_EQ(tenon_get_allocating_workspace_in_bytes(op, &in, 1, nullptr, 0, &bytes), TENON_OK);
  EXPECT_EQ(bytes, 0U);
  ASSERT_EQ(tenon_exec_allocating(op, &in, 1, nullptr, 0, allocate, &blocks, outputs.data(), 2,
                                  nullptr, 0),
            TENON_OK);
  EXPECT_THAT(
      std::vector(static_cast<int64_t*>(dst.data), static_cast<int64_t*>(dst.data) + dst.shape[1]),
      testing::ElementsAre(0, 2, 3));

  const auto fail = [](void*, const char*, const tenon_tensor* /*layout*/, size_t) -> void* {
    return nullptr;
  };
  EXPECT_THAT(
      tenon_exec_allocating(op, &in, 1, nullptr, 0, fail, nullptr, outputs.data(), 2, nullptr, 0),
      FailsWith(TENON_OUT_OF_MEMORY, "24 bytes are needed for index"));
}

TEST_F(CApi, RefusesUnknownNames) {
  tenon_handle* other = handle;
  EXPECT_THAT(tenon_handle_create("tpu", nullptr, 0, &other), is_refused("'tpu' must be one of"));
  EXPECT_EQ(other, nullptr);
  const tenon_parameter unknown = tenon_integer("speed", 1);
  EXPECT_THAT(tenon_handle_create("x86", &unknown, 1, &other),
              is_refused("no option 'speed'; it has threads"));
  const tenon_parameter wrong = tenon_text("threads", "many");
  EXPECT_THAT(tenon_handle_create("x86", &wrong, 1, &other), is_refused("threads cannot be many"));
  tenon_operator* op = nullptr;
  EXPECT_THAT(tenon_operator_create(handle, "Nothing", nullptr, 0, &op),
              is_refused("no operator 'Nothing'"));
  EXPECT_THAT(tenon_operator_create(handle, "Sort", &unknown, 1, &op),
              is_refused("no parameter 'speed'"));
  EXPECT_THAT(tenon_operator_pinned(make("Sort"), "fast", &op),
              FailsWith(TENON_UNSUPPORTED_ERROR, "no kernel 'fast'"));
  const tenon_schema* schema = nullptr;
  EXPECT_THAT(tenon_schema_find("Nothing", &schema), is_refused("no operator 'Nothing'"));
}

TEST_F(CApi, RefusesWrongCountsAndFields) {
  const tenon_operator* op = make("Cumsum");
  const auto exec = [&](const tenon_argument& input, size_t count = 1) {
    return tenon_exec(op, &input, count, &out, 1, nullptr, 0);
  };
  EXPECT_THAT(exec(in, 0), is_refused("Cumsum: src is missing"));
  EXPECT_THAT(exec(in, 2), is_refused("inputs has a count of 2, but the operator has 1"));
  EXPECT_THAT(exec(in, SIZE_MAX), is_refused("inputs has a count of"));
  EXPECT_THAT(exec({&src, 2}), is_refused("src is one tensor, not a list of 2"));
  EXPECT_THAT(exec({nullptr, 1}), is_refused("src: tensors is a null pointer"));
  for (const int32_t bad : {-1, 10, 256}) {
    tenon_tensor spoiled = src;
    spoiled.dtype = bad;
    EXPECT_THAT(exec({&spoiled, 1}), is_refused("is not a tenon_dtype"));
    spoiled = src;
    spoiled.rank = bad;
    EXPECT_THAT(exec({&spoiled, 1}), is_refused("must be from 0 to 8"));
  }
  tenon_parameter parameter = tenon_integer("axis", 0);
  parameter.kind = 99;
  tenon_operator* other = nullptr;
  EXPECT_THAT(tenon_operator_create(handle, "Sort", &parameter, 1, &other),
              is_refused("not a tenon_value_kind"));
  EXPECT_THAT(results, testing::Each(0));
}

TEST_F(CApi, RefusesNullPointers) {
  const tenon_operator* op = make("Cumsum");
  tenon_handle* new_handle = nullptr;
  tenon_operator* new_op = nullptr;
  tenon_buffer* buffer = nullptr;
  tenon_plan* plan = nullptr;
  const tenon_schema* schema = nullptr;
  size_t size = 0;
  const std::array<tenon_parameter, 3> broken = {
      tenon_integer(nullptr, 0), tenon_text("mode", nullptr), tenon_list("axes", nullptr, 2)};
  const auto null = is_refused("null pointer");
  EXPECT_THAT(tenon_handle_create(nullptr, nullptr, 0, &new_handle), null);
  EXPECT_THAT(tenon_handle_create("naive", nullptr, 1, &new_handle), null);
  EXPECT_THAT(tenon_handle_create("naive", nullptr, 0, nullptr), null);
  EXPECT_THAT(tenon_handle_create_on_pool(nullptr, 0, nullptr, nullptr, &new_handle), null);
  EXPECT_THAT(tenon_handle_on_stream(nullptr, nullptr, &new_handle), null);
  EXPECT_THAT(tenon_handle_with_hook(handle, nullptr, nullptr, &new_handle), null);
  EXPECT_THAT(tenon_handle_check(nullptr), null);
  EXPECT_THAT(tenon_handle_sync(nullptr), null);
  EXPECT_THAT(tenon_buffer_create(nullptr, 8, &buffer), null);
  EXPECT_THAT(tenon_buffer_upload(nullptr, &size, 8), null);
  EXPECT_THAT(tenon_buffer_download(nullptr, nullptr, 8), null);
  EXPECT_THAT(tenon_tensor_init(nullptr, nullptr, TENON_F32, 0, nullptr), null);
  EXPECT_THAT(tenon_tensor_init(&dst, nullptr, TENON_F32, 1, nullptr), null);
  EXPECT_THAT(tenon_tensor_bytes(&src, nullptr), null);
  EXPECT_THAT(tenon_tensor_from_dlpack(handle, nullptr, &dst), null);
  EXPECT_THAT(tenon_tensor_to_dlpack(handle, &src, nullptr), null);
  EXPECT_THAT(tenon_schema_count(nullptr), null);
  EXPECT_THAT(tenon_schema_at(0, nullptr), null);
  EXPECT_THAT(tenon_schema_find(nullptr, &schema), null);
  EXPECT_THAT(tenon_operator_create(nullptr, "Sort", nullptr, 0, &new_op), null);
  EXPECT_THAT(tenon_operator_create(handle, nullptr, nullptr, 0, &new_op), null);
  for (const tenon_parameter& parameter : broken)
    EXPECT_THAT(tenon_operator_create(handle, "Reduce", &parameter, 1, &new_op), null);
  EXPECT_THAT(tenon_operator_pinned(op, nullptr, &new_op), null);
  EXPECT_THAT(tenon_operator_with_workspace_limit(nullptr, 0, &new_op), null);
  EXPECT_THAT(tenon_deduce_layout(op, &in, 1, nullptr, 1, &out, 1), null);
  EXPECT_THAT(tenon_deduce_layout(op, &in, 1, nullptr, 0, nullptr, 1), null);
  EXPECT_THAT(tenon_get_workspace_in_bytes(op, &in, 1, &out, 1, nullptr), null);
  EXPECT_THAT(tenon_explain(op, &in, 1, &out, 1, nullptr), null);
  EXPECT_THAT(tenon_exec(nullptr, &in, 1, &out, 1, nullptr, 0), null);
  EXPECT_THAT(tenon_exec(op, nullptr, 1, &out, 1, nullptr, 0), null);
  EXPECT_THAT(tenon_exec(op, &in, 1, &out, 1, nullptr, 8), null);
  EXPECT_THAT(tenon_exec_allocating(op, &in, 1, nullptr, 0, nullptr, nullptr, &out, 1, nullptr, 0),
              null);
  EXPECT_THAT(tenon_plan_create(nullptr, &in, 1, &out, 1, &plan, &size), null);
  EXPECT_THAT(tenon_plan_run(nullptr, &in, 1, &out, 1, nullptr, 0), null);
  EXPECT_EQ(tenon_buffer_data(nullptr), nullptr);
  tenon_buffer_destroy(nullptr);
  tenon_plan_destroy(nullptr);
}

TEST_F(CApi, DescribesEveryOperator) {
  size_t count = 0;
  ASSERT_EQ(tenon_schema_count(&count), TENON_OK);
  const tenon_schema* schema = nullptr;
  for (size_t i = 0; i < count; ++i) {
    ASSERT_EQ(tenon_schema_at(i, &schema), TENON_OK);
    std::vector<tenon_parameter> defaults;
    for (size_t j = 0; j < schema->parameter_count; ++j)
      defaults.push_back(schema->parameters[j].default_value);
    make(schema->name, defaults);
  }
  EXPECT_THAT(tenon_schema_at(count, &schema), is_refused("none at position"));
  ASSERT_EQ(tenon_schema_find("Scatter", &schema), TENON_OK);
  EXPECT_STREQ(schema->parameters[2].choices[2], "skip");
  EXPECT_STREQ(schema->inputs[schema->outputs[0].in_place].name, "data");
  EXPECT_STREQ(schema->backward[0], "Gather");
  EXPECT_EQ(tenon_version(), version());
}

TEST_F(CApi, SharesTensorsWithDlpack) {
  std::array<int64_t, 2> shape = {1, 3};
  DLTensor theirs{values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 4};
  ASSERT_EQ(tenon_tensor_from_dlpack(handle, &theirs, &src), TENON_OK);
  EXPECT_TRUE(src.data == &values[1] && src.dtype == TENON_F32 && src.strides[0] == 3);

  for (int32_t dtype = TENON_BOOLEAN; dtype <= TENON_F64; ++dtype) {
    src.dtype = dtype;
    ASSERT_EQ(tenon_tensor_to_dlpack(handle, &src, &theirs), TENON_OK);
    ASSERT_EQ(tenon_tensor_from_dlpack(handle, &theirs, &dst), TENON_OK);
    EXPECT_TRUE(dst.dtype == dtype && dst.data == src.data && dst.shape[1] == 3);
    EXPECT_EQ(theirs.dtype.code == kDLBfloat, dtype == TENON_BF16);
  }
  theirs.dtype = {kDLUInt, 32, 1};
  EXPECT_THAT(tenon_tensor_from_dlpack(handle, &theirs, &dst), is_refused("Tenon has no dtype"));
  theirs.device.device_type = kDLCUDA;
  EXPECT_THAT(tenon_tensor_from_dlpack(handle, &theirs, &dst),
              is_refused("which naive cannot reach"));
}

TEST_F(CApi, HasHooksPoolsAndBuffers) {
  if (!TENON_WITH_X86) GTEST_SKIP() << "there is no x86 backend";
  const auto pool = [](void* rounds, int count, void (*task)(void*, int), void* context) {
    ++*static_cast<int*>(rounds);
    for (int i = 0; i < count; ++i) task(context, i);
  };
  const auto hook = [](void* log, const tenon_call_event* event) {
    *static_cast<std::string*>(log) += event->op + std::to_string(event->stage);
  };
  int rounds = 0;
  std::string log;
  tenon_handle* pooled = nullptr;
  const tenon_parameter threads = tenon_integer("threads", 2);
  ASSERT_EQ(tenon_handle_create_on_pool(&threads, 1, pool, &rounds, &pooled), TENON_OK);
  tenon_handle_destroy(handle);
  ASSERT_EQ(tenon_handle_with_hook(pooled, hook, &log, &handle), TENON_OK);
  tenon_handle_destroy(pooled);

  const int64_t size = 1 << 18;
  tenon_buffer* buffer = nullptr;
  ASSERT_EQ(tenon_buffer_create(handle, 4 * size, &buffer), TENON_OK);
  ASSERT_EQ(tenon_tensor_init(&dst, tenon_buffer_data(buffer), TENON_F32, 1, &size), TENON_OK);
  EXPECT_EQ(tenon_exec(make("Fill", {tenon_real("value", 2.5)}), nullptr, 0, &out, 1, nullptr, 0),
            TENON_OK);
  EXPECT_EQ(tenon_buffer_download(buffer, results.data(), sizeof(results)), TENON_OK);
  tenon_buffer_destroy(buffer);
  EXPECT_THAT(results, testing::Each(2.5F));
  EXPECT_EQ(log, "Fill0Fill1");
  EXPECT_GT(rounds, 0);
}

}  // namespace
}  // namespace tenon::test
