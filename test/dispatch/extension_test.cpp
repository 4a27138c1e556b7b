#include "tenon/extension.h"

#include <cstring>

#include "support/backends.h"
#include "support/literals.h"

// Users' own operators and kernels. examples/own_operator shows the ordinary use.

namespace tenon::test {
namespace {

/// The elements of an i32 tensor that exceed `threshold`, padded with zeros.
struct Above {
  std::optional<int64_t> most{};
  int16_t threshold = 0;

  template <class T>
  struct Inputs {
    T src{};
  };
  template <class T>
  struct Outputs {
    T values{};
  };
  static constexpr Signature signature{.name = "Above",
                                       .parameters = {"most", "threshold"},
                                       .inputs = {"src"},
                                       .outputs = {"values"},
                                       .capacity = "most"};

  static Outputs<TensorLayout> deduce(const Above& op, const Inputs<ConstTensorND>& in,
                                      const Outputs<LayoutHint>& /*hints*/) {
    if (in.src.layout.dtype() != DType::i32) throw LayoutError("src must be i32");
    return {{{op.most.value_or(in.src.layout.numel())}, DType::i32}};
  }

  static void reference(const KernelCall<Above>& call) {
    const int32_t* const src = call.in.src.as<int32_t>();
    std::vector<int32_t> kept(src, src + call.in.src.layout.numel());
    std::erase_if(kept, [&](int32_t x) { return x <= call.param.threshold; });
    call.size_outputs([&] { return std::ssize(kept); });
    kept.resize(call.out.values.layout.numel());
    std::ranges::copy(kept, call.out.values.as<int32_t>());
  }
};

/// It has the name of one of Tenon's.
struct Impostor {
  template <class T>
  struct Inputs {};
  template <class T>
  struct Outputs {};
  static constexpr Signature signature{.name = "Sort"};

  static Outputs<TensorLayout> deduce(const Impostor& /*op*/, const Inputs<ConstTensorND>& /*in*/,
                                      const Outputs<LayoutHint>& /*hints*/) {
    return {};
  }
  static void reference(const KernelCall<Impostor>& /*call*/) {}
};

/// Registers a kernel for a scope.
template <class Op>
class Registered {
 public:
  Registered(Backend backend, const OwnKernel<Op>& kernel) : name_(kernel.name) {
    register_kernel(backend, kernel);
  }
  Registered(const Registered&) = delete;
  Registered& operator=(const Registered&) = delete;
  ~Registered() { unregister_kernel<Op>(name_); }

 private:
  std::string name_;
};

TEST(OwnOperator, IsFoundByNameOnceItIsRegistered) {
  register_operator<Above>();
  register_operator<Above>();
  EXPECT_EQ(std::ranges::count(operators(), "Above", &Schema::name), 1);
  const AnyOperator op = Handle::naive().create_operator("Above", {{"threshold", 3}});
  EXPECT_EQ(to_string(op), "Above{most=none, threshold=3}");
  EXPECT_THAT([&] { op.deduce_layout({TensorLayout({2}, DType::f32)}); },
              testing::ThrowsMessage<LayoutError>("Above: src must be i32"));
  EXPECT_THAT(([] {
                Handle::naive().create_operator("Above", {{"threshold", 40000}});
              }),
              throws<LayoutError>("threshold = 40000 is out of range"));
  EXPECT_THAT(register_operator<Impostor>, throws<LayoutError>("already called Sort"));
}

TEST(OwnOperator, HasBothFormsOnAnyLayout) {
  Checker<Above> checker(Handle::naive());
  EXPECT_EQ(checker.set_param({.threshold = 2}).run({i32({4}, {5, 1, 3, 2})}).values,
            i32({2}, {5, 3}));
  EXPECT_EQ(checker.run({zeros({0}, DType::i32)}).values, zeros({0}, DType::i32));
  checker.set_dtype(0, DType::i32).execs({{7, 5}}).set_param({.most = 3}).execs({{7, 5}});
}

class OwnKernels : public WithHandle {
  void SetUp() override { open(Backend::x86); }
};

/// A Relayout within one dtype, by way of the workspace.
OwnKernel<Relayout> copier(int64_t bytes_to_forget = 0) {
  return {
      .name = "own.copy",
      .packing = {.contiguous = {"src", "dst"}},
      .declines =
          [](const KernelCall<Relayout>& call) {
            return call.in.src.layout.dtype() == call.out.dst.layout.dtype() ? nullptr
                                                                             : "it is a cast";
          },
      .workspace = [](const KernelCall<Relayout>& call) { return call.in.src.layout.span_bytes(); },
      .run =
          [=](const KernelCall<Relayout>& call) {
            const Workspace scratch = call.workspace();
            EXPECT_EQ(reinterpret_cast<uintptr_t>(scratch.data) % 256, 0U);
            call.parallel_for(static_cast<int64_t>(scratch.size), 16,
                              [&](int64_t begin, int64_t end) {
                                std::memcpy(static_cast<char*>(scratch.data) + begin,
                                            call.in.src.as<char>() + begin, end - begin);
                              });
            std::memcpy(call.out.dst.data, scratch.data, scratch.size - bytes_to_forget);
          }};
}

TEST_F(OwnKernels, GoAheadOfTenonsUntilTheyAreWithdrawn) {
  const TensorLayout src({5, 9}, DType::f32);
  const auto op = handle().create_operator<Relayout>();
  std::optional<Registered<Relayout>> registered(std::in_place, Backend::x86, copier());
  EXPECT_EQ(op.explain({src}).kernel, "own.copy");
  EXPECT_THAT(to_string(op.explain({src}, {{{5, 9}, DType::f16}})),
              testing::StartsWith("own.copy: declines: it is a cast"));
  EXPECT_THAT(Checker<Relayout>(handle()).execs({{5, 9}}).reached(),
              testing::Contains(testing::StartsWith("own.copy")));
  EXPECT_THAT(Handle::naive().create_operator<Relayout>().kernels(), testing::ElementsAre("naive"));

  const auto pinned = op.pinned("own.copy");
  registered.reset();
  EXPECT_EQ(op.explain({src}).kernel, "x86.copy");
  EXPECT_THROW(pinned.get_workspace_in_bytes({src}), UnsupportedError);
}

TEST_F(OwnKernels, AreHeldToTheReference) {
  const Registered<Relayout> registered(Backend::x86, copier(/*bytes_to_forget=*/4));
  EXPECT_THAT(([&] {
                Checker<Relayout>(handle()).execs({{5, 9}});
              }),
              throws<CheckFailure>("own.copy"));
}

TEST_F(OwnKernels, MayThrowFromAnyThread) {
  const Registered<Relayout> registered(
      Backend::x86, {.name = "own.throws", .run = [](const KernelCall<Relayout>& call) {
                       call.parallel_for(64, 1,
                                         [](int64_t, int64_t) { throw DeviceError("mine"); });
                     }});
  EXPECT_THAT([&] { Checker<Relayout>(handle()).run({iota({3})}); }, throws<DeviceError>("mine"));
}

TEST_F(OwnKernels, AreRefusedIfTheyCouldNotWork) {
  OwnKernel<Relayout> kernel = copier();
  EXPECT_THAT([&] { register_kernel(Backend::naive, kernel); },
              throws<LayoutError>("must be for x86 or cuda"));
  kernel.name = "x86.copy";
  EXPECT_THAT([&] { register_kernel(Backend::x86, kernel); },
              throws<LayoutError>("already has a kernel 'x86.copy'"));
  EXPECT_THAT([] { register_kernel<Relayout>(Backend::x86, {.name = "idle"}); },
              throws<LayoutError>("needs a name and a function to run"));
  EXPECT_THAT([] { unregister_kernel<Relayout>("x86.copy"); },
              throws<LayoutError>("no kernel 'x86.copy' was registered"));
}

class OwnCudaKernels : public WithHandle {
  void SetUp() override { open(Backend::cuda); }
};

TEST_F(OwnCudaKernels, GetTheStreamAndRepackedTensors) {
  int calls = 0;
  const auto run = [&](const KernelCall<Relayout>& call) {
    ++calls;
    EXPECT_TRUE(call.in.src.layout.is_contiguous());
    Handle::cuda({.stream = call.handle_info().stream})
        .create_operator<Relayout>()
        .pinned("cuda.copy")
        .exec(call.in, call.out);
  };
  const Registered<Relayout> registered(
      Backend::cuda, {.name = "own.cuda", .packing = {.contiguous = {"src", "dst"}}, .run = run});
  Checker<Relayout>(handle()).execs({{5, 9}});
  EXPECT_GT(calls, 0);
}

}  // namespace
}  // namespace tenon::test
