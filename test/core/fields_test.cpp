#include <cstring>

#include "support/backends.h"
#include "support/literals.h"
#include "tenon/extension.h"

// The core carries lists, optional outputs and hints. This operator exists to use them all.

namespace tenon {
namespace {

/// dst[i] = src[i], and size = how many there are.
struct CopyAll {
  template <class T>
  struct Inputs {
    List<T> src{};
  };
  template <class T>
  struct Outputs {
    List<T> dst{};
    std::optional<T> size{};
  };
  static constexpr Signature signature{
      .name = "CopyAll", .inputs = {"src"}, .outputs = {"dst", "size"}, .in_place = {"src"}};

  static Outputs<TensorLayout> deduce(const CopyAll& /*op*/, const Inputs<ConstTensorND>& in,
                                      const Outputs<LayoutHint>& hints) {
    Outputs<TensorLayout> out;
    for (const ConstTensorND& src : in.src)
      out.dst.emplace_back(src.layout.shape(), src.layout.dtype());
    if (hints.size) out.size = {{}, hints.size->dtype == DType::i32 ? DType::i32 : DType::i64};
    return out;
  }

  static void reference(const KernelCall<CopyAll>& call) {
    const size_t size = call.in.src.size();
    for (size_t i = 0; i < size; ++i) {
      const ConstTensorND& src = call.in.src[i];
      std::memmove(call.out.dst[i].data, src.data, src.layout.span_bytes());
    }
    if (call.out.size)
      std::memcpy(call.out.size->data, &size, call.out.size->layout.element_size());
  }
};

}  // namespace

namespace test {
namespace {

const TensorLayout kPair({2}, DType::f32);

TEST(Fields, HintsAskForOptionalOutputs) {
  const auto op = Handle::naive().create_operator<CopyAll>();
  EXPECT_EQ(op.deduce_layout({{kPair, kPair}}).dst, std::vector({kPair, kPair}));
  EXPECT_EQ(op.deduce_layout({{kPair}}).size, std::nullopt);
  EXPECT_EQ(op.deduce_layout({{kPair}}, {.size = LayoutHint{}}).size, TensorLayout({}, DType::i64));
  EXPECT_EQ(op.deduce_layout({{kPair}}, {.size = LayoutHint{DType::i32}}).size,
            TensorLayout({}, DType::i32));
  EXPECT_THAT([&] { op.deduce_layout({{kPair}}, {.size = LayoutHint{DType::f32}}); },
              throws<LayoutError>("CopyAll: size must be i64[], not the hinted f32[]"));
}

TEST(Fields, TheCheckerTakesListsAndHints) {
  Checker<CopyAll> checker(Handle::naive());
  checker.set_hints({.size = LayoutHint{DType::i32}}).exec({{iota({2, 3}), iota({5}, DType::u8)}});
  const auto [dst, size] = checker.run({{iota({2, 3}), iota({5})}});
  EXPECT_EQ(dst, std::vector({iota({2, 3}), iota({5})}));
  EXPECT_EQ(size, i32({}, {2}));
}

TEST(Fields, ListItemsPairUpInPlace) {
  const auto op = Handle::naive().create_operator<CopyAll>();
  std::array<float, 4> memory{};
  const TensorND a(memory.data(), kPair);
  const TensorND b(&memory[2], kPair);
  const std::array<ConstTensorND, 2> src = {a, b};
  op.exec({src}, {std::array{a, b}});
  EXPECT_THAT(
      [&] {
        op.exec({src}, {std::array{b, a}});
      },
      throws<LayoutError>("dst[0] f32[2] overlaps src[1] f32[2]"));
  EXPECT_THAT([&] { op.exec({src}, {std::array{a}}); },
              throws<LayoutError>("dst must hold 2 tensors, not 1"));
}

class Fallback : public WithHandle {};

TEST_F(Fallback, X86FallsBackToNaiveUnlessTunedIsRequired) {
  open(Backend::x86);
  if (IsSkipped()) return;
  EXPECT_EQ(handle().create_operator<CopyAll>().explain({{kPair}}).kernel, "naive");
  const auto tuned = Handle::x86({.require_tuned = true}).create_operator<CopyAll>();
  EXPECT_THAT([&] { tuned.get_workspace_in_bytes({{kPair}}); },
              throws<UnsupportedError>("naive: declines: the handle has require_tuned"));
}

TEST_F(Fallback, CudaNeverFallsBack) {
  open(Backend::cuda);
  if (IsSkipped()) return;
  EXPECT_THAT([&] { handle().create_operator<CopyAll>().get_workspace_in_bytes({{kPair}}); },
              throws<UnsupportedError>("CopyAll: no kernel can run this call"));
}

}  // namespace
}  // namespace test
}  // namespace tenon
