#include <algorithm>
#include <cmath>

#include "checker/trial.h"
#include "common/core/text.h"
#include "tenon/checker/subject.h"

namespace tenon::detail {
namespace {

Handle x86_like(const Handle& handle, int threads, Isa isa) {
  const HandleInfo& info = handle.info();
  return Handle::x86({.threads = threads,
                      .max_isa = isa,
                      .allow_tf32 = info.allow_tf32,
                      .allow_nondeterministic = info.allow_nondeterministic,
                      .require_tuned = info.require_tuned,
                      .allow_winograd = info.allow_winograd});
}

void expect_same_outcome(const Schema& schema, const Outcome& got, const Outcome& want,
                         const std::optional<Tolerance>& tolerance) {
  const auto quoted = [](const std::string& error) {
    return error.empty() ? "no error" : text("'{}'", error);
  };
  require<CheckFailure>(got.index_error == want.index_error, "it raised {}, not {}",
                        quoted(got.index_error), quoted(want.index_error));
  for (size_t field = 0; field < want.outputs.size(); ++field) {
    for (size_t i = 0; i < want.outputs[field].size(); ++i) {
      expect_same(schema.outputs[field].name, got.outputs[field][i], want.outputs[field][i],
                  tolerance);
    }
  }
}

bool is_finite(const HostTensor& tensor) {
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    if (!std::isfinite(tensor.get(i))) return false;
  }
  return true;
}

/// One call of `check`.
class Check {
 public:
  Check(const Subject& subject, const Subject& reference, const Handle& handle,
        const CheckSettings& settings, std::set<std::string>& reached)
      : subject_(subject),
        reference_(reference),
        schema_(subject.schema()),
        handle_(handle),
        settings_(settings),
        reached_(reached),
        random_(settings.seed) {}

  void run(const HostTensors& inputs) {
    const Trial plain(subject_, handle_, inputs);
    const Outcome want = expected(inputs, /*exact=*/false);
    check_kernels(plain, want, settings_.contract);
    if (subject_.has_exact_form()) check_exact(inputs);
    if (settings_.contract) {
      for (const Style style :
           {Style::misaligned, Style::permuted, Style::sliced, Style::reversed}) {
        check_kernels(restyled(plain, style), want);
      }
      check_kernels(restyled(plain, std::nullopt), want);
      check_in_place(plain, want);
      check_broadcast(inputs);
    }
    if (settings_.contract || settings_.images) check_channels_last(plain, want);
    if (!want.index_error.empty()) throw IndexError(want.index_error);
  }

  void run_for_range(const HostTensors& inputs) {
    const Trial plain(subject_, handle_, inputs);
    const Outcome want = expected(inputs, /*exact=*/false);
    if (!want.index_error.empty()) return;
    for (size_t field = 0; field < want.outputs.size(); ++field) {
      for (size_t i = 0; i < want.outputs[field].size(); ++i) {
        const DType dtype = plain.outputs[field][i].layout.dtype();
        if (!is_finite(want.outputs[field][i].cast(dtype))) return;
      }
    }
    for_each_kernel(plain, [&](const Target& target) {
      const Outcome got = plain.run(subject_, target, {}, settings_.launcher);
      for (size_t field = 0; field < got.outputs.size(); ++field) {
        require<CheckFailure>(std::ranges::all_of(got.outputs[field], is_finite),
                              "on large inputs, {} is not finite, though the reference's is",
                              schema_.outputs[field].name);
      }
    });
  }

 private:
  /// What naive gives: in f64 if there is a tolerance.
  Outcome expected(const HostTensors& inputs, bool exact) const {
    const HostTensors wide = map_items(inputs, [&](const HostTensor& tensor) {
      return settings_.tolerance && is_float(tensor.dtype()) ? tensor.cast(DType::f64) : tensor;
    });
    const Handle naive = Handle::naive();
    Trial trial(reference_, naive, wide, settings_.tolerance.has_value());
    trial.exact = exact;
    Outcome outcome = trial.run(reference_, {naive});
    // A message names the dtypes of the tensors as they were given.
    if (settings_.tolerance && !outcome.index_error.empty())
      outcome.index_error = Trial(reference_, naive, inputs).run(reference_, {naive}).index_error;
    return outcome;
  }

  /// With every tensor in one style, or else each in a style of its own.
  Trial restyled(Trial trial, std::optional<Style> style) {
    const auto restyle = [&](const Placement& placement) {
      const auto any = static_cast<Style>(random_.between(0, static_cast<int>(Style::reversed)));
      return place(placement.layout, style.value_or(any), random_);
    };
    trial.inputs = map_items(trial.inputs, restyle);
    if (!trial.exact) trial.outputs = map_items(trial.outputs, restyle);
    return trial;
  }

  void check_exact(const HostTensors& inputs) {
    Trial trial(subject_, handle_, inputs);
    trial.exact = true;
    const Outcome want = expected(inputs, /*exact=*/true);
    check_kernels(trial, want);
    if (settings_.contract) check_kernels(restyled(trial, Style::permuted), want);
  }

  void check_channels_last(const Trial& plain, const Outcome& want) {
    const Trial trial = restyled(plain, Style::channels_last);
    if (trial.input_layouts() == plain.input_layouts() &&
        trial.output_layouts() == plain.output_layouts()) {
      return;
    }
    const bool fully = settings_.contract && settings_.images;
    check_kernels(trial, want, fully);
    if (fully) check_in_place(trial, want);
  }

  void check_in_place(const Trial& plain, const Outcome& want) {
    const auto has_partner = [](const TensorSchema& output) { return output.in_place.has_value(); };
    if (std::ranges::none_of(schema_.outputs, has_partner)) return;
    for (size_t field = 0; field < plain.outputs.size(); ++field) {
      const std::optional<size_t> partner = schema_.outputs[field].in_place;
      if (!partner || plain.outputs[field].empty() || plain.inputs[*partner].empty()) continue;
      // An output that was widened or broadcast cannot replace its partner.
      const TensorLayout& output = plain.outputs[field][0].layout;
      const TensorLayout& input = plain.inputs[*partner][0].layout;
      if (output.dtype() != input.dtype() || output.shape() != input.shape()) return;
    }
    for (Trial trial : {plain, restyled(plain, std::nullopt)}) {
      trial.in_place = true;
      for (size_t field = 0; field < trial.outputs.size(); ++field) {
        const std::optional<size_t> partner = schema_.outputs[field].in_place;
        if (!partner || trial.inputs[*partner].size() != trial.outputs[field].size()) continue;
        trial.outputs[field] = trial.inputs[*partner];
      }
      check_kernels(trial, want);
    }
  }

  /// Broadcasting an input changes its values, and so the answer.
  void check_broadcast(const HostTensors& inputs) {
    HostTensors repeated = inputs;
    Trial trial(subject_, handle_, repeated);
    for (size_t field = 0; field < inputs.size(); ++field) {
      for (size_t i = 0; i < inputs[field].size(); ++i) {
        if (inputs.size() > 1 && random_.chance(0.4)) continue;
        const HostTensor& given = inputs[field][i];
        trial.inputs[field][i] = place(given.layout(), Style::broadcast, random_);
        repeated[field][i] =
            HostTensor(ConstTensorND(given.view().data, trial.inputs[field][i].layout));
      }
    }
    check_kernels(trial, expected(repeated, /*exact=*/false));
  }

  void check_kernels(const Trial& trial, const Outcome& want, bool repeat = false) {
    for_each_kernel(trial, [&](const Target& target) {
      const Outcome got = trial.run(subject_, target, {}, settings_.launcher);
      if (repeat) check_repeats(trial, target, got, want);
      expect_same_outcome(schema_, got, want, settings_.tolerance);
    });
  }

  /// Calls `check` for each kernel that accepts the trial, on each instruction set.
  void for_each_kernel(const Trial& trial, FunctionRef<void(const Target&)> check) {
    for (const Handle& handle : on_each_isa(handle_)) {
      const auto kernels =
          subject_.accepting(handle, trial.input_layouts(), trial.output_layouts());
      require<UnsupportedError>(!kernels.empty(), "{}: no kernel of {} accepts {}", subject_.op,
                                handle, trial.describe(schema_));
      for (const std::string_view kernel : kernels) {
        const Target target{handle, kernel};
        try {
          check(target);
        } catch (const CheckFailure& failure) {
          fail<CheckFailure>("{}: {}: {}\n  on {}, {}, seed {}", subject_.op, kernel,
                             failure.what(), handle, trial.describe(schema_), settings_.seed);
        }
        reached_.insert(kernel_label(target));
      }
    }
  }

  /// Changes one condition at a time, so that a difference names its cause.
  void check_repeats(const Trial& trial, const Target& target, const Outcome& first,
                     const Outcome& want) const {
    const HandleInfo& info = target.handle.info();
    bool may_vary = info.allow_nondeterministic;
    const auto again = [&](const char* cause, const Target& on, const Conditions& conditions) {
      const Outcome got = trial.run(subject_, on, conditions, settings_.launcher);
      if (may_vary) {
        return expect_same_outcome(schema_, got, want, settings_.tolerance);
      }
      try {
        expect_same_outcome(schema_, got, first, std::nullopt);
      } catch (const CheckFailure& difference) {
        fail<CheckFailure>("{}: {} as in the first run", cause, difference.what());
      }
    };
    again("the result varies from run to run", target, {});
    again("the result depends on what the workspace held", target, {.workspace_poison = 0});
    again("an output is unwritten, or read before it is written", target,
          {.output_poison = 0x7f, .workspace_poison = 0xff, .guards = false});
    if (info.backend == Backend::cuda) return;
    may_vary |= target.kernel.starts_with("x86.onednn");  // The contract exempts it from the rest.
    again("the result depends on flush-to-zero", target, {.flush_to_zero = true});
    if (info.backend != Backend::x86) return;
    for (const int threads : {1, info.threads + 1}) {
      const Target other{x86_like(target.handle, threads, info.isa), target.kernel};
      again("the result depends on the thread count", other, {});
    }
  }

  const Subject& subject_;
  const Subject& reference_;
  const Schema& schema_;
  const Handle& handle_;
  const CheckSettings& settings_;
  std::set<std::string>& reached_;
  Generator random_;
};

}  // namespace

void check(const Subject& subject, const Subject& reference, const Handle& handle,
           const CheckSettings& settings, const HostTensors& inputs,
           std::set<std::string>& reached) {
  Check(subject, reference, handle, settings, reached).run(inputs);
}

void check_range(const Subject& subject, const Subject& reference, const Handle& handle,
                 const CheckSettings& settings, const HostTensors& inputs) {
  std::set<std::string> reached;
  Check(subject, reference, handle, settings, reached).run_for_range(inputs);
}

HostTensors run(const Subject& subject, const Handle& handle, const HostTensors& inputs) {
  Trial trial(subject, handle, inputs);
  trial.exact = subject.has_exact_form();
  Outcome outcome = trial.run(subject, {handle});
  if (!outcome.index_error.empty()) throw IndexError(outcome.index_error);
  return std::move(outcome.outputs);
}

std::vector<Handle> on_each_isa(const Handle& handle) {
  std::vector<Handle> handles = {handle};
  for (const Isa isa : {Isa::avx2, Isa::sse4}) {
    if (isa >= handle.info().isa) continue;
    const Handle lower = x86_like(handle, handle.info().threads, isa);
    if (lower.info().isa == isa) handles.push_back(lower);  // The build may have left it out.
  }
  return handles;
}

std::string kernel_label(const Target& target) {
  const HandleInfo& info = target.handle.info();
  return info.backend == Backend::x86 ? text("{} on {}", target.kernel, info.isa)
                                      : std::string(target.kernel);
}

}  // namespace tenon::detail
