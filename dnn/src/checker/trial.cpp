#include "checker/trial.h"

#include <deque>

#include "common/core/float_mode.h"
#include "common/core/text.h"

namespace tenon::detail {
namespace {

TensorLayout layout_of(const Placement& placement) { return placement.layout; }

/// Runs `work` with flush-to-zero and denormals-are-zero on, and checks that it leaves them on.
void with_flush_to_zero(const std::function<void()>& work) {
#ifdef __SSE__
  constexpr unsigned kFlags = 0x8040;
  struct Restore {
    unsigned saved = _mm_getcsr();
    ~Restore() { _mm_setcsr(saved); }
  };
  const Restore restore;
  _mm_setcsr(restore.saved | kFlags);
  work();
  require<CheckFailure>((_mm_getcsr() & kFlags) == kFlags, "it changed the floating-point mode");
#else
  work();
#endif
}

/// The memory of one run.
class Memory {
 public:
  Memory(const Trial& trial, const Schema& schema, const Handle& handle,
         const Conditions& conditions)
      : schema_(schema), handle_(handle), conditions_(conditions) {
    for (size_t field = 0; field < trial.inputs.size(); ++field) {
      auto& items = inputs_.emplace_back();
      for (size_t i = 0; i < trial.inputs[field].size(); ++i) {
        items.push_back(add(trial.inputs[field][i], &trial.values[field][i]));
      }
    }
    for (size_t field = 0; field < trial.outputs.size(); ++field) {
      auto& items = outputs_.emplace_back();
      const std::optional<size_t> partner = schema.outputs[field].in_place;
      for (size_t i = 0; i < trial.outputs[field].size(); ++i) {
        const bool replaces = trial.in_place && partner && i < inputs_[*partner].size();
        if (replaces) {
          items.push_back(inputs_[*partner][i]);
        } else {
          items.push_back(trial.exact ? nullptr : add(trial.outputs[field][i]));
        }
      }
    }
  }

  OwnedFields<ConstTensorND> inputs() const {
    return map_items(inputs_, [](const GuardedTensor* t) { return ConstTensorND(t->tensor()); });
  }
  OwnedFields<TensorND> outputs() const {
    return map_items(outputs_, [](const GuardedTensor* t) { return t->tensor(); });
  }

  /// The exact form's allocator: outputs are requested in order.
  void* allocate(const TensorLayout& layout) {
    for (auto& items : outputs_) {
      const auto slot = std::find(items.begin(), items.end(), nullptr);
      if (slot != items.end()) return (*slot = add({layout}))->tensor().data;
    }
    fail<CheckFailure>("it allocated too many outputs");
  }

  HostTensors read_outputs() const {
    HostTensors results(outputs_.size());
    std::set<const GuardedTensor*> written;
    for (size_t field = 0; field < outputs_.size(); ++field) {
      for (const GuardedTensor* tensor : outputs_[field]) {
        require<CheckFailure>(tensor != nullptr, "it never allocated {}",
                              schema_.outputs[field].name);
        results[field].push_back(tensor->read(schema_.outputs[field].name));
        written.insert(tensor);
      }
    }
    for (size_t field = 0; field < inputs_.size(); ++field) {
      for (const GuardedTensor* tensor : inputs_[field]) {
        if (!written.contains(tensor)) tensor->expect_unchanged(schema_.inputs[field].name);
      }
    }
    return results;
  }

 private:
  const GuardedTensor* add(const Placement& placement, const HostTensor* values = nullptr) {
    return &tensors_.emplace_back(handle_, placement, conditions_.output_poison, conditions_.guards,
                                  values);
  }

  const Schema& schema_;
  const Handle& handle_;
  const Conditions& conditions_;
  std::deque<GuardedTensor> tensors_;
  OwnedFields<const GuardedTensor*> inputs_, outputs_;
};

}  // namespace

Trial::Trial(const Subject& subject, const Handle& handle, const HostTensors& input_values,
             bool in_f64)
    : values(input_values),
      inputs(
          map_items(values, [](const HostTensor& tensor) { return Placement{tensor.layout()}; })),
      outputs(map_items(subject.deduce(handle, input_layouts(), in_f64),
                        [](const TensorLayout& layout) { return Placement{layout}; })) {}

Layouts Trial::input_layouts() const { return map_items(inputs, layout_of); }

Layouts Trial::output_layouts() const { return map_items(outputs, layout_of); }

std::string Trial::describe(const Schema& schema) const {
  std::string line = exact ? "exact form" : in_place ? "in place" : "out of place";
  const auto add = [&](const std::vector<TensorSchema>& tensors,
                       const OwnedFields<Placement>& fields) {
    for (size_t field = 0; field < fields.size(); ++field) {
      for (const auto& [layout, offset] : fields[field]) {
        line += text(", {} {}{}", tensors[field].name, layout,
                     offset == 0 ? "" : text(" at +{}", offset));
      }
    }
  };
  add(schema.inputs, inputs);
  if (!exact) add(schema.outputs, outputs);
  return line;
}

Outcome Trial::run(const Subject& subject, const Target& target, const Conditions& conditions,
                   const decltype(CheckSettings::launcher)& launcher) const {
  Memory memory(*this, subject.schema(), target.handle, conditions);
  const size_t bytes = subject.workspace(target, input_layouts(), output_layouts());
  const GuardedTensor scratch(target.handle, {{{static_cast<int64_t>(bytes)}, DType::u8}, 1},
                              conditions.workspace_poison, conditions.guards);
  const Workspace workspace{scratch.tensor().data, bytes};

  const std::function<void()> enqueue = [&] {
    if (!exact) return subject.exec(target, memory.inputs(), memory.outputs(), workspace);
    const auto allocate = [&](const TensorLayout& layout) { return memory.allocate(layout); };
    subject.on(target).exec(memory.inputs(), allocate, workspace, subject.hints);
  };
  Outcome outcome;
  try {
    if (conditions.flush_to_zero) {
      with_flush_to_zero(enqueue);
    } else if (launcher && !exact) {
      launcher(target.handle, enqueue);
    } else {
      enqueue();
    }
    target.handle.sync();
  } catch (const IndexError& error) {
    outcome.index_error = error.what();
  }
  scratch.expect_no_stray_write("the workspace");
  outcome.outputs = memory.read_outputs();
  return outcome;
}

}  // namespace tenon::detail
