#include "boxed.h"

#include "kernel.h"

namespace tenon::shim {
namespace {

/// The counterpart of Kernel, for boxed calls.
class BoxedKernel final : public c10::OperatorKernel {
 public:
  BoxedKernel(const KernelInfo& info, BoxedFunction route) : info_(info), route_(route) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Boxes* stack) const {
    keys = keys & kKeysAfterRoutes;
    const c10::DispatchKey key = keys.highestPriorityTypeId();
    if (const std::optional<Policy> policy = policy_on(key, *info_.op)) {
      const size_t arguments = op.schema().arguments().size();
      Result<Boxes> result =
          attempt(*policy, key == c10::DispatchKey::CPU, torch::jit::last(*stack, arguments),
                  op.schema().returns().size());
      count_call(*info_.op, *policy, result ? std::nullopt : std::optional(result.reason()));
      if (result) {
        torch::jit::drop(*stack, arguments);
        stack->insert(stack->end(), (*result).begin(), (*result).end());
        return;
      }
    }
    op.redispatchBoxed(keys, stack);
  }

 private:
  Result<Boxes> attempt(const Policy& policy, bool is_on_cpu, at::ArrayRef<c10::IValue> arguments,
                        size_t results) const {
    Survey survey;
    int64_t largest = 0;
    for (const c10::IValue& argument : arguments) {
      if (!argument.isTensor()) continue;
      survey.add(argument.toTensor());
      largest = std::max(largest, elements_of(argument.toTensor()));
    }
    if (!policy.always && largest < (is_on_cpu ? info_.rule.cpu : info_.rule.gpu))
      return Decline::slower;
    Result<const Handle*> handle = handle_for(info_, policy, survey);
    if (!handle) return handle.reason();

    const Call call(**handle, survey.device(), policy.always, {}, /*is_in_place=*/false);
    Result<Boxes> result = Decline::refused;
    run_route([&] { result = route_(call, arguments, results); });
    return result;
  }

  KernelInfo info_;
  BoxedFunction route_;
};

}  // namespace

void Table::add_boxed_kernel(const char* name, Rule rule, BoxedFunction route) {
  const KernelInfo info{&operator_for(name), rule, Switches::general};
  add_kernel(name, "",
             c10::KernelFunction::makeFromBoxedFunctor(std::make_unique<BoxedKernel>(info, route)),
             std::nullopt);
}

}  // namespace tenon::shim
