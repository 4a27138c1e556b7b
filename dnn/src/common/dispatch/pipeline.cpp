#include "tenon/detail/pipeline.h"

#include "common/dispatch/dispatcher.h"
#include "common/dispatch/field_store.h"
#include "common/dispatch/report.h"
#include "common/dispatch/tuning.h"
#include "common/dispatch/validation.h"

namespace tenon::detail {

void Pipeline::deduce(const Operands& operands, Fields<LayoutHint> hints,
                      FunctionRef<void(Fields<TensorLayout>)> use) const {
  // What `use` throws has the operator's name already, or is the caller's own.
  bool is_deduced = false;
  try {
    definition_.deduce(param_, operands.inputs, hints, {}, [&](Fields<TensorLayout> deduced) {
      check_hints(definition_.signature, deduced, hints);
      is_deduced = true;
      use(deduced);
    });
  } catch (const LayoutError& error) {
    if (is_deduced) throw;
    fail("{}: {}", definition_.signature.name, error.what());
  }
}

// The given outputs serve as hints, so `exec` accepts exactly what `deduce` can be asked for.
void Pipeline::check_layouts(const Operands& operands) const {
  naming_errors(definition_.signature, [&] {
    definition_.deduce(param_, operands.inputs, {}, operands.out,
                       [&](Fields<TensorLayout> deduced) {
                         check_outputs(definition_.signature, deduced, operands.out);
                       });
  });
}

void Pipeline::check_pointers(Fields<ConstTensorND> in, Fields<TensorND> out,
                              Workspace workspace) const {
  const Device& device = device_of(handle_);
  if (is_plainly_usable(device, in, out, workspace)) return;
  check_present(definition_.signature, in, out);
  naming_errors(definition_.signature,
                [&] { check_memory(definition_.signature, device, in, out, workspace); });
}

void Pipeline::query(Fields<TensorLayout> in, Fields<TensorLayout> out,
                     FunctionRef<void(const Operands&)> use) const {
  const FieldStore<ConstTensorND> inputs(in);
  const FieldStore<TensorND> outputs(out);
  definition_.assemble(inputs.fields(), outputs.fields(), [&](const Operands& operands) {
    check_layouts(operands);
    use(operands);
  });
}

void Pipeline::deduce_layout(Fields<TensorLayout> in, Fields<LayoutHint> hints,
                             FunctionRef<void(Fields<TensorLayout>)> use) const {
  const FieldStore<ConstTensorND> inputs(in);
  definition_.assemble(inputs.fields(), {},
                       [&](const Operands& operands) { deduce(operands, hints, use); });
}

Pipeline::Chosen Pipeline::choose(Fields<TensorLayout> in, Fields<TensorLayout> out) const {
  Chosen chosen;
  query(in, out, [&](const Operands& operands) { chosen = Dispatcher(*this, operands).choose(); });
  return chosen;
}

size_t Pipeline::workspace_bytes(Fields<TensorLayout> in, Fields<TensorLayout> out) const {
  return choose(in, out).workspace_bytes;
}

size_t Pipeline::workspace_bytes(Fields<TensorLayout> in, Fields<LayoutHint> hints) const {
  size_t bytes = 0;
  definition_.with_capacity(param_, std::nullopt, [&](const void* unbounded) {
    with(unbounded).deduce_layout(in, hints, [&](Fields<TensorLayout> worst) {
      bytes = with(unbounded).workspace_bytes(in, worst);
    });
  });
  return bytes;
}

void Pipeline::check_exec(Fields<TensorLayout> in, Fields<TensorLayout> out,
                          size_t workspace_bytes) const {
  query(in, out, [&](const Operands& operands) {
    Dispatcher(*this, operands).check_workspace(workspace_bytes);
  });
}

Explanation Pipeline::explain(Fields<TensorLayout> in, Fields<TensorLayout> out) const {
  Explanation result;
  query(in, out, [&](const Operands& operands) { result = Dispatcher(*this, operands).explain(); });
  return result;
}

void Pipeline::exec(const Operands& operands, Workspace workspace) const {
  try {
    check_layouts(operands);
  } catch (const LayoutError&) {
    check_present(definition_.signature, operands.in, operands.out);  // That would be the cause.
    throw;
  }
  exec_prepared(operands, workspace);
}

void Pipeline::exec_prepared(const Operands& operands, Workspace workspace) const {
  check_pointers(operands.in, operands.out, workspace);
  Dispatcher(*this, operands, workspace).run();
}

// It plans for the worst case, and refuses all that can be refused before anything is allocated.
void Pipeline::exec_allocating(Fields<ConstTensorND> in, Fields<LayoutHint> hints,
                               Allocator allocate, Workspace workspace,
                               FunctionRef<void(Fields<TensorND>)> use) const {
  check_present(definition_.signature, in, {});
  definition_.with_capacity(param_, std::nullopt, [&](const void* unbounded) {
    const auto run_on = [&](const Operands& operands) {
      with(unbounded).run_allocating(operands, hints, allocate, workspace);
      use(operands.out);
    };
    definition_.assemble(in, {}, [&](const Operands& inputs_alone) {
      with(unbounded).deduce(inputs_alone, hints, [&](Fields<TensorLayout> worst) {
        const FieldStore<TensorND> outputs(worst);
        definition_.assemble(in, outputs.fields(), run_on);
      });
    });
  });
}

void Pipeline::run_allocating(const Operands& operands, Fields<LayoutHint> hints,
                              Allocator allocate, Workspace workspace) const {
  const Signature& signature = definition_.signature;
  check_pointers(operands.in, {}, workspace);

  // These outputs belong to `exec_allocating`, which has made them to be replaced.
  const auto replace_outputs = [&](Fields<TensorLayout> layouts) {
    for (size_t field = 0; field < layouts.size(); ++field) {
      require(layouts[field].size() == operands.out[field].size(),
              "{}: the number of tensors in {} depends on the capacity", signature.name,
              signature.outputs[field]);
      for (size_t i = 0; i < layouts[field].size(); ++i) {
        const TensorLayout& layout = layouts[field][i];
        const_cast<TensorND&>(operands.out[field][i]) = {allocate(signature.outputs[field], layout),
                                                         layout};
      }
    }
    check_pointers(operands.in, operands.out, workspace);
  };

  const Dispatcher dispatcher(*this, operands, workspace);
  if (!definition_.schema.has_dynamic_outputs) {
    dispatcher.check_workspace(workspace.size);
    deduce(operands, hints, replace_outputs);
    return dispatcher.run();
  }
  require<UnsupportedError>(
      !device_of(handle_).is_capturing(),
      "{}: the exact form waits for the count, so it cannot be captured; use the bounded form",
      signature.name);
  bool is_sized = false;
  const auto allocate_for = [&](int64_t count) {
    is_sized = true;
    definition_.with_capacity(param_, count, [&](const void* sized) {
      with(sized).deduce(operands, hints, replace_outputs);
    });
  };
  const AllocateOutputs callback = allocate_for;
  dispatcher.run(&callback);
  if (!is_sized) allocate_for(0);  // A call without elements reaches no kernel.
}

std::vector<std::string_view> Pipeline::kernels() const {
  const HandleInfo& info = handle_.info();
  std::vector<std::string_view> names;
  Dispatcher::any_candidate(definition_, info, [&](const AnyKernel& kernel, Backend backend) {
    if (backend == info.backend) names.push_back(kernel.name());
    return false;
  });
  return names;
}

std::string_view Pipeline::find_kernel(std::string_view name) const {
  std::vector<std::string_view> known;
  const auto matches = [&](const AnyKernel& kernel, Backend /*backend*/) {
    return known.emplace_back(kernel.name()) == name;
  };
  if (Dispatcher::any_candidate(definition_, handle_.info(), matches)) return known.back();
  fail<UnsupportedError>("{}: this handle has no kernel '{}'; it has {}",
                         definition_.signature.name, name, join(known));
}

std::string_view Pipeline::run_fastest(const Operands& operands, Workspace workspace) const {
  check_present(definition_.signature, operands.in, operands.out);
  check_layouts(operands);
  check_pointers(operands.in, operands.out, workspace);
  const auto run = [&](std::string_view kernel) {
    const Selection selection{kernel, selection_.workspace_limit};
    const Pipeline pinned(definition_, param_, handle_, selection);
    Dispatcher(pinned, operands, workspace).run();
  };
  const std::string_view fastest =
      fastest_kernel(device_of(handle_), definition_.signature, operands.in, operands.out,
                     Dispatcher(*this, operands).explain(), workspace.size, run);
  run(fastest);
  return fastest;
}

void throw_bad_enum(const Signature& signature, size_t parameter, size_t value) {
  fail("{}: {} = {} is not a value of its enum", signature.name, signature.parameters[parameter],
       value);
}

}  // namespace tenon::detail
