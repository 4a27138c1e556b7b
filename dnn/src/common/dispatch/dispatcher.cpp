#include "common/dispatch/dispatcher.h"

#include <chrono>

#include "common/core/isas.h"
#include "tenon/hook.h"

namespace tenon::detail {
namespace {

constexpr char kYields[] = "it leaves this call to a later kernel";

}  // namespace

Dispatcher::Dispatcher(const Pipeline& pipeline, const Operands& operands, Workspace workspace)
    : pipeline_(pipeline),
      definition_(pipeline.definition_),
      device_(Pipeline::device_of(pipeline.handle_)),
      operands_(operands),
      workspace_(workspace) {
  const auto survey = [&](const auto& fields) {
    for (const auto& items : fields) {
      for (const auto& tensor : items) {
        is_idle_ &= tensor.layout.empty();
        is_row_major_ &= tensor.layout.is_contiguous();
      }
    }
  };
  survey(operands.in);
  survey(operands.out);
}

bool Dispatcher::any_candidate(const Definition& definition, const HandleInfo& handle,
                               FunctionRef<bool(const AnyKernel&, Backend)> f) {
  const auto any_of = [&](Backend backend) {
    const AddedKernel* added = definition.newest_added.load(std::memory_order_acquire);
    for (; added != nullptr; added = added->older) {
      if (added->backend == backend && !added->is_withdrawn && f(*added, backend)) return true;
    }
    return definition.any_kernel(backend, handle.isa,
                                 [&](const AnyKernel& kernel) { return f(kernel, backend); });
  };
  return any_of(handle.backend) || (handle.backend == Backend::x86 && any_of(Backend::naive));
}

Pipeline::Chosen Dispatcher::choose() const {
  Pipeline::Chosen chosen;
  select([&](const Choice& choice) { chosen = {choice.kernel.name(), choice.workspace_bytes}; });
  return chosen;
}

Explanation Dispatcher::explain() const {
  Explanation result;
  any_candidate(definition_, device_.info, [&](const AnyKernel& kernel, Backend backend) {
    Candidate candidate{kernel.name(), backend, "", 0, {}};
    const char* declined = offer(kernel, backend, [&](const Choice& choice) {
      candidate.workspace_bytes = choice.workspace_bytes;
      if (choice.repacked != nullptr) candidate.repacked = choice.repacked->names();
    });
    if (declined != nullptr) candidate.declined = declined;
    result.candidates.push_back(std::move(candidate));
    return false;
  });
  try_select([&](const Choice& choice) { result.kernel = choice.kernel.name(); });
  return result;
}

void Dispatcher::check_workspace(size_t given) const {
  const size_t needed = choose().workspace_bytes;
  if (given < needed) throw_short_workspace(given, needed);
}

void Dispatcher::throw_short_workspace(size_t given, size_t needed) const {
  std::string advice;
  for (const Candidate& other : explain().candidates) {
    if (advice.empty() && other.backend == device_.info.backend && other.declined.empty() &&
        other.workspace_bytes <= given) {
      advice = text("; under with_workspace_limit({}), {} could run it", given, other.name);
    }
  }
  fail("{}: the workspace has {} bytes, but this call needs {}{}", definition_.signature.name,
       given, needed, advice);
}

void Dispatcher::run(const AllocateOutputs* allocate) const {
  select([&](const Choice& choice) {
    if (is_idle_) return;
    if (workspace_.size < choice.workspace_bytes)
      throw_short_workspace(workspace_.size, choice.workspace_bytes);
    if (pipeline_.hooks() == nullptr) return launch(choice, allocate);
    launch_with_hooks(choice, allocate);
  });
}

void Dispatcher::select(Accept accept) const {
  if (try_select(accept)) return;
  fail<UnsupportedError>("{}: no kernel can run this call\n{}", definition_.signature.name,
                         explain());
}

bool Dispatcher::try_select(Accept accept) const {
  // A kernel that has yielded still runs if no later one of its backend can.
  std::string_view yielded;
  const auto take_back = [&] {
    return !yielded.empty() &&
           any_candidate(definition_, device_.info, [&](const AnyKernel& kernel, Backend backend) {
             return kernel.name() == yielded && offer(kernel, backend, accept) == nullptr;
           });
  };
  const bool may_yield = pipeline_.selection_.pinned.empty();
  const auto takes = [&](const AnyKernel& kernel, Backend backend) {
    if (backend != device_.info.backend && take_back()) return true;
    const char* const declined = offer(kernel, backend, accept, may_yield);
    if (declined == kYields && yielded.empty()) yielded = kernel.name();
    return declined == nullptr;
  };
  return any_candidate(definition_, device_.info, takes) || take_back();
}

const char* Dispatcher::offer(const AnyKernel& kernel, Backend backend, Accept accept,
                              bool may_yield) const {
  const HandleInfo& info = device_.info;
  const std::string_view pinned = pipeline_.selection_.pinned;
  if (!pinned.empty() && kernel.name() != pinned) return "another kernel is pinned";
  if (backend == Backend::naive && info.require_tuned) return "the handle has require_tuned";
  if (backend == Backend::x86 && info.isa == Isa::baseline)
    return kMinIsa == Isa::sse4 ? "it needs SSE4.2"
                                : "it needs the instruction set of TENON_MIN_ISA";

  if (is_row_major_)
    return offer_packed(kernel, operands_, nullptr, Arena(workspace_), accept, may_yield);
  return offer_repacked(kernel, accept, may_yield);
}

const char* Dispatcher::offer_repacked(const AnyKernel& kernel, Accept accept,
                                       bool may_yield) const {
  Arena arena(workspace_);
  const Repacked repacked = naming_errors(definition_.signature, [&] {
    return Repacked(kernel.packing(), definition_.signature, operands_.in, operands_.out, arena);
  });
  if (!repacked.copies_inputs() && !repacked.copies_outputs())
    return offer_packed(kernel, operands_, nullptr, arena, accept, may_yield);

  const char* declined = nullptr;
  definition_.assemble(repacked.in(), repacked.out(), [&](const Operands& copies) {
    // The exact form replaces the caller's outputs as it runs, and the kernel must see that.
    const Operands& outputs = repacked.copies_outputs() ? copies : operands_;
    declined = offer_packed(kernel, {copies.inputs, outputs.outputs, copies.in, outputs.out},
                            &repacked, arena, accept, may_yield);
  });
  return declined;
}

const char* Dispatcher::offer_packed(const AnyKernel& kernel, const Operands& seen,
                                     const Repacked* repacked, Arena arena, Accept accept,
                                     bool may_yield) const {
  const char* declined = nullptr;
  definition_.analyse(pipeline_.param_, seen, [&](const void* problem) {
    const Offer call{pipeline_.param_, seen, problem, device_};
    Arena whole = arena;
    naming_errors(definition_.signature, [&] {
      // Yielding is asked first, since it may spare a vendor's library the making of a plan.
      declined = may_yield && kernel.yields(call) ? kYields : kernel.declines(call);
      if (declined == nullptr && !is_idle_) kernel.reserve(call, whole);
    });
    if (declined == nullptr && whole.bytes_needed() > pipeline_.selection_.workspace_limit)
      declined = "it needs more workspace than the limit";
    if (declined == nullptr) accept({kernel, call, repacked, arena, whole.bytes_needed()});
  });
  return declined;
}

void Dispatcher::launch(const Choice& choice, const AllocateOutputs* allocate) const {
  const Repacked* const repacked = choice.repacked;
  require<UnsupportedError>(
      allocate == nullptr || repacked == nullptr || !repacked->copies_outputs(),
      "{}: the exact form needs outputs that {} takes as they are deduced",
      definition_.signature.name, choice.kernel.name());
  device_.run(definition_.signature.name, [&] {
    if (repacked == nullptr) return choice.kernel.run(choice.offer, choice.arena, allocate);
    repacked->copy_in(device_);
    try {
      choice.kernel.run(choice.offer, choice.arena, allocate);
    } catch (const IndexError&) {
      if (repacked->copies_outputs()) repacked->copy_out(device_);
      throw;
    }
    if (repacked->copies_outputs()) repacked->copy_out(device_);
  });
}

void Dispatcher::launch_with_hooks(const Choice& choice, const AllocateOutputs* allocate) const {
  using Clock = std::chrono::steady_clock;
  const AnyOperator op(definition_, definition_.copy(pipeline_.param_), pipeline_.handle_,
                       pipeline_.selection_);
  const auto tell = [&](CallEvent::Stage stage, std::chrono::duration<double> time) {
    for (const CallHook& hook : *pipeline_.hooks()) {
      hook({stage, op, choice.kernel.name(), operands_.in, operands_.out, choice.workspace_bytes,
            time.count()});
    }
  };
  tell(CallEvent::Stage::started, {});
  const Clock::time_point start = Clock::now();
  try {
    launch(choice, allocate);
  } catch (...) {
    tell(CallEvent::Stage::failed, Clock::now() - start);
    throw;
  }
  tell(CallEvent::Stage::finished, Clock::now() - start);
}

}  // namespace tenon::detail
