#include <gtest/gtest.h>
#include <tenon/tenon.h>

#include <numeric>

// Slices of wide rows, which the x86 kernels read where they lie. Small whole numbers make every
// result exact.

namespace tenon::test::slices {
namespace {

/// The first `width` columns of each of [3, 150] rows, which are 9 elements longer.
class Slice {
 public:
  explicit Slice(int64_t width) : numbers_(kRows * (width + 9)) {
    for (size_t i = 0; i < numbers_.size(); ++i) numbers_[i] = static_cast<float>(i % 23);
    const TensorND whole(numbers_.data(), {{3, kRows / 3, width + 9}, DType::f32});
    view = whole.slice(2, 0, width);
  }

  const std::vector<float>& numbers() const { return numbers_; }

  TensorND view;

 private:
  static constexpr int64_t kRows = 450;
  std::vector<float> numbers_;
};

std::vector<float> reduced(const Handle& handle, const Reduce& param, const TensorND& src,
                           std::string_view kernel) {
  const auto op = handle.create_operator(param);
  const TensorLayout layout = op.deduce_layout({src.layout}).dst;
  EXPECT_EQ(op.explain({src.layout}, {layout}).kernel, kernel);
  std::vector<float> result(layout.numel());
  const Buffer workspace(handle, op.get_workspace_in_bytes({src.layout}, {layout}));
  op.exec({src}, {{result.data(), layout}}, workspace.workspace());
  return result;
}

TEST(Slices, AreReducedWithoutACopy) {
  for (const int64_t width : {48, 300, 1100}) {
    const Slice slice(width);
    for (const TensorND& src : {slice.view, slice.view.slice(1, 140, 0, -3)}) {
      for (const Axes& axes : {Axes{0}, Axes{1}, Axes{2}, Axes{0, 1}, Axes{0, 2}, Axes::all()}) {
        const Reduce sum{Reduce::Mode::sum, axes};
        EXPECT_EQ(reduced(Handle::x86(), sum, src, "x86.fold_slice"),
                  reduced(Handle::naive(), sum, src, "naive"));
      }
    }
  }
}

TEST(Slices, AreScaledByRowsInPlace) {
  std::vector<float> factors(150);
  std::iota(factors.begin(), factors.end(), 2.0F);
  const TensorND column(factors.data(), {{150, 1}, DType::f32});
  for (const int64_t width : {64, 77}) {
    const Slice got(width), want(width);
    const Elemwise mul{Elemwise::Mode::mul};
    Handle::x86().create_operator(mul).exec({got.view, column}, {got.view});
    const auto naive = Handle::naive().create_operator(mul);
    const Buffer workspace(naive.handle(), 1 << 20);
    naive.exec({want.view, column}, {want.view}, workspace.workspace());
    EXPECT_EQ(got.numbers(), want.numbers());
  }
}

}  // namespace
}  // namespace tenon::test::slices
