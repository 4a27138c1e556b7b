#include "support/backends.h"

// A call may be planned whose tensors would fit no memory, or are empty with huge extents. Planning
// must not overflow, which the sanitized builds see, nor ask for room that nothing uses.

namespace tenon::test::planning {
namespace {

constexpr int64_t kHuge = int64_t{1} << 28;

class Planning : public OnEachBackend {
 protected:
  template <class Op>
  size_t workspace_of(const Op& param, const InputsOf<Op, TensorLayout>& inputs) const {
    const auto op = handle().create_operator(param);
    return op.get_workspace_in_bytes(inputs, op.deduce_layout(inputs));
  }
};

TEST_P(Planning, EmptyTensorsTakeLittleWorkspace) {
  constexpr size_t kLittle = size_t{1} << 24;
  EXPECT_LT(workspace_of(RoiPool{.output_size = {2}},
                         {{{0, 4, kHuge, 4}, DType::f32}, {{0, 5}, DType::f32}}),
            kLittle);
  EXPECT_LT(workspace_of(Scatter{0, Reduction::add},
                         {{{kHuge, 0}, DType::f16}, {{3}, DType::i64}, {{3, 0}, DType::f16}}),
            kLittle);
}

TEST_P(Planning, EstimatesOfWorkDoNotOverflow) {
  EXPECT_NO_THROW(
      workspace_of(MatrixMul{}, {{{8, int64_t{1} << 57}, DType::f32},
                                 {{int64_t{1} << 57, 2}, {1, int64_t{1} << 57}, DType::f32}}));
  EXPECT_NO_THROW(workspace_of(Pooling{.window = {kHuge}, .stride = {1}},
                               {{{1, 1, 2 * kHuge, 2 * kHuge}, DType::f32}}));
}

INSTANTIATE_TEST_SUITE_P(, Planning, all_backends(), testing::PrintToStringParamName());

}  // namespace
}  // namespace tenon::test::planning
