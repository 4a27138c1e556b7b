#include "differential/trial.h"

#include <deque>

#include "common/core/text.h"
#include "common/math/arithmetic.h"
#include "differential/fenced_memory.h"
#include "tenon/checker/compare.h"
#include "tenon/checker/random.h"

namespace tenon::test::differential {
namespace {

using Against = FencedMemory::Against;

/// Fills the whole span of a tensor, with its gaps. No value is 0, so every product counts.
void fill_with_small_integers(const TensorND& tensor, Generator& random) {
  const HostTensor values({8}, tensor.layout.dtype(), {-4, -3, -2, -1, 1, 2, 3, 4});
  detail::visit_size(tensor.layout.element_size(), [&]<class Bits>(Bits) {
    const Bits* const choices = values.view().as<Bits>();
    for (Bits& element : std::span(tensor.as<Bits>(), tensor.layout.span_bytes() / sizeof(Bits)))
      element = choices[random.bits() % 8];
  });
}

/// Winograd's method rounds even on integers. A wrong or missing product would be off by at
/// least 1.
void expect_nearly_same(const HostTensor& got, const HostTensor& want) {
  const double rounding = want.layout().dtype() == DType::f32 ? 0 : 0x1p-7;
  for (int64_t i = 0; i < want.numel(); ++i) {
    detail::require<CheckFailure>(
        std::abs(got.get(i) - want.get(i)) <= 0.1 + rounding * std::abs(want.get(i)),
        "element {} is {}, not {}", i, got.get(i), want.get(i));
  }
}

/// Throws CheckFailure unless the two hold the same results, and the same bytes around them.
void expect_same_memory(const FencedMemory& got, const FencedMemory& want, bool is_exact) {
  const auto same_bytes = [&] {
    return std::memcmp(got.bytes().data(), want.bytes().data(), want.bytes().size()) == 0;
  };
  if (same_bytes()) return;
  const HostTensor right(want.tensor());
  if (is_exact) {
    expect_same("the result", HostTensor(got.tensor()), right, Tolerance{.ulps = 0});
  } else {
    expect_nearly_same(HostTensor(got.tensor()), right);
  }
  right.copy_to(got.tensor());  // The signs of zeros may have differed too.
  detail::require<CheckFailure>(same_bytes(), "it wrote outside the elements of the result");
}

template <class Op>
class Trial {
 public:
  Trial(const Case& call, uint64_t seed)
      : call_(call),
        random_(seed),
        side_(any_side()),
        left_(add_input(call.left, any_side()).tensor()),
        right_(add_input(call.right, any_side()).tensor()) {
    if (call.bias) bias_ = add_input(*call.bias, any_side()).tensor();
    if (call.has_addend) addend_ = &add_input(call.result, side_);
  }

  void check(const Op& param, Isa isa, const Observer& observer) {
    const FencedMemory want(call_.result, side_);
    observer.starting("naive");
    run(Handle::naive().create_operator(param), want, 0);

    const auto op = Handle::x86({.threads = call_.threads,
                                 .max_isa = isa,
                                 .require_tuned = true,
                                 .allow_winograd = true})
                        .create_operator(param);
    observer.starting("explain");
    const std::optional<TensorLayout> addend =
        call_.has_addend ? std::optional(call_.result) : std::nullopt;
    const Explanation explanation =
        op.explain(inputs(call_.left, call_.right, call_.bias, addend), {call_.result});
    if (explanation.kernel.empty()) observer.failed("no tuned kernel takes it");
    // For a convolution, this kernel is only another name for one of those that follow it.
    const std::string_view alias = std::is_same_v<Op, MatrixMul> ? "" : "x86.onednn";
    for (const Candidate& kernel : explanation.candidates) {
      if (!kernel.declined.empty() || kernel.name == alias) continue;
      observer.starting(kernel.name);
      try {
        const FencedMemory got(call_.result, side_);
        run(op.pinned(kernel.name), got, kernel.workspace_bytes);
        expect_same_memory(got, want, kernel.name != "x86.winograd.4x4");
      } catch (const Error& error) {
        observer.failed(error.what());
      }
    }
  }

 private:
  template <class T>
  static InputsOf<Op, T> inputs(const T& left, const T& right, const std::optional<T>& bias,
                                const std::optional<T>& addend) {
    if constexpr (std::is_same_v<Op, ConvolutionBackwardFilter>) {
      return {left, right, addend};
    } else {
      return {left, right, bias, addend};
    }
  }

  /// Kernels run past the end of a tensor far more often than before its start.
  Against any_side() { return random_.chance(0.75) ? Against::end : Against::start; }

  const FencedMemory& add_input(const TensorLayout& layout, Against side) {
    const FencedMemory& memory = inputs_.emplace_back(layout, side);
    fill_with_small_integers(memory.tensor(), random_);
    memory.make_read_only();
    return memory;
  }

  void run(const Operator<Op>& op, const FencedMemory& result, size_t workspace_bytes) {
    std::optional<ConstTensorND> addend;
    if (call_.has_addend) addend = (call_.in_place ? result : *addend_).tensor();
    if (call_.in_place)
      std::memcpy(result.bytes().data(), addend_->bytes().data(), result.bytes().size());
    const FencedMemory workspace({{static_cast<int64_t>(workspace_bytes)}, DType::u8}, any_side());
    op.exec(inputs(left_, right_, bias_, addend), {result.tensor()},
            {workspace.tensor().data, workspace_bytes});
  }

  const Case& call_;
  Generator random_;
  Against side_;  // Of the results and the addend, so that their memory can be compared.
  std::deque<FencedMemory> inputs_;
  ConstTensorND left_, right_;
  std::optional<ConstTensorND> bias_;
  const FencedMemory* addend_ = nullptr;
};

}  // namespace

void run_trial(const Case& call, Isa isa, uint64_t seed, const Observer& observer) {
  std::visit([&]<class Op>(const Op& param) { Trial<Op>(call, seed).check(param, isa, observer); },
             call.op);
}

}  // namespace tenon::test::differential
