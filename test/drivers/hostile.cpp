#include "drivers/hostile.h"

#include <cmath>
#include <iostream>

#include "checker/trial.h"
#include "common/core/text.h"
#include "drivers/disturb.h"
#include "drivers/settings.h"

namespace tenon::test {
namespace {

using detail::HostTensors;
using detail::Layouts;
using detail::map_items;
using detail::Subject;

/// A call is run if no tensor has more elements than this. An empty one may have any extents.
constexpr int64_t kMostElements = 1 << 14;
constexpr size_t kMostWorkspace = 1 << 26;

bool is_small(const Layouts& layouts) {
  return std::ranges::all_of(layouts, [](const auto& items) {
    return std::ranges::all_of(items, [](const auto& x) { return x.numel() <= kMostElements; });
  });
}

/// The message of the LayoutError, or nothing.
std::string refusal_of(const std::function<void()>& call) try {
  call();
  return "";
} catch (const LayoutError& error) {
  return error.what();
}

/// Floats are positive and of one scale, so that no disturbed call is ill-conditioned. Integers
/// repeat those of the case, so that most indices are valid, and now and then one is wild.
HostTensor values_for(const TensorLayout& layout, const HostTensor* model, Generator& random) {
  HostTensor values(layout.shape(), layout.dtype());
  const bool repeats = model != nullptr && model->numel() > 0 && !is_float(model->dtype());
  for (int64_t i = 0; i < values.numel(); ++i) {
    if (is_float(layout.dtype())) {
      values.set(i, static_cast<double>(random.between(8, 24)) / 16);
    } else {
      values.set(i, repeats ? model->get(i % model->numel()) : static_cast<double>(i % 2));
    }
  }
  if (is_index(layout.dtype()) && values.numel() > 0 && random.chance(0.2)) {
    values.set_bits(random.between(0, values.numel() - 1), wild_integer(random));
  }
  return values;
}

/// A screen for gross errors: a disturbed call has no tolerance of its own, and may cancel to
/// nothing, so this allows half the digits at the scale of the data. The other drivers are exact.
void expect_roughly(const std::string& name, const HostTensor& got, const HostTensor& want,
                    double precision) {
  double scale = 1;
  for (int64_t i = 0; i < want.numel(); ++i) {
    if (std::isfinite(want.get(i))) scale = std::max(scale, std::abs(want.get(i)));
  }
  for (int64_t i = 0; i < want.numel(); ++i) {
    const double a = got.get(i);
    const double b = want.get(i);
    if (a == b || std::abs(a - b) <= precision * scale || (std::isnan(a) && std::isnan(b)))
      continue;
    detail::fail<CheckFailure>("{}[{}] is {}, not {}", name, i, a, b);
  }
}

double half_the_digits(const Layouts& in, const Layouts& out) {
  for (const Layouts& fields : {in, out}) {
    for (const auto& items : fields) {
      for (const TensorLayout& x : items) {
        if (is_float(x.dtype()) && x.element_size() == 2) return 0x1p-4;
      }
    }
  }
  return 0x1p-11;
}

class DisturbedCall {
 public:
  DisturbedCall(const AnyCase& given, const HostTensors& values, Generator& random)
      : subject_(*given.subject),
        values_(values),
        random_(random),
        change_(random),
        in_(map_items(values, [](const HostTensor& x) { return x.layout(); })) {
    for (int64_t changes = random.between(1, 3); changes > 0; --changes) {
      if (random.chance(0.3) || in_.empty()) {
        refusal_of([&] { subject_.op = change_.of_one_parameter(subject_.op); });
      } else {
        refusal_of([&] { disturb(in_, random); });
      }
    }
    // A required input that is left out of the operator's struct is an f32 scalar.
    for (size_t field = 0; field < in_.size(); ++field) {
      if (subject_.schema().inputs[field].kind == TensorKind::required) in_[field].resize(1);
    }
  }

  std::string describe() const { return describe_call(subject(), in_); }

  Fate make(const Handle& handle) {
    Layouts out;
    Layouts wanted;
    const std::string refusal = refusal_of([&] { out = subject().deduce(handle, in_, false); });
    const std::string reference =
        refusal_of([&] { wanted = subject().deduce(naive_, in_, false); });
    expect_that(refusal == reference && out == wanted, "it deduces as the reference does");
    if (!refusal.empty()) {
      expect_that(refusal.starts_with(subject().schema().name),
                  "the operator is named in: " + refusal);
      return Fate::refused;
    }
    plan_on_wild_strides(handle, out);
    const std::optional<size_t> bytes = plan(handle, in_, out);
    if (!is_small(in_) || !is_small(out)) return Fate::planned;
    expect_that(bytes && *bytes <= kMostWorkspace, "a small call has a plan of a fitting size");
    run(handle, half_the_digits(in_, out));
    return Fate::ran;
  }

 private:
  const Subject& subject() const { return subject_; }

  /// The workspace, or nothing after a typed error.
  std::optional<size_t> plan(const Handle& handle, const Layouts& in, const Layouts& out) const
      try {
    subject().accepting(handle, in, out);
    return subject().workspace({handle}, in, out);
  } catch (const LayoutError&) {
    return std::nullopt;
  } catch (const UnsupportedError&) {
    return std::nullopt;
  }

  void plan_on_wild_strides(const Handle& handle, const Layouts& out) {
    const auto restride = [&](TensorLayout layout) {
      if (random_.chance(0.4)) refusal_of([&] { layout = with_wild_strides(layout, random_); });
      return layout;
    };
    const Layouts strided_in = map_items(in_, restride);
    const Layouts strided_out = map_items(out, restride);
    trace("  as " + describe_call(subject(), strided_in));
    plan(handle, strided_in, strided_out);
  }

  void run(const Handle& handle, double precision) {
    HostTensors values(in_.size());
    for (size_t field = 0; field < in_.size(); ++field) {
      for (size_t i = 0; i < in_[field].size(); ++i) {
        const HostTensor* model = i < values_[field].size() ? &values_[field][i] : nullptr;
        values[field].push_back(values_for(in_[field][i], model, random_));
      }
    }
    const auto place = [&](const detail::Placement& plain) {
      const auto style = random_.between(0, static_cast<int>(detail::Style::reversed));
      return detail::place(plain.layout, static_cast<detail::Style>(style), random_);
    };
    detail::Trial trial(subject(), handle, values);
    trial.exact = subject().has_exact_form() && random_.chance(0.5) && has_small_count(trial);
    const detail::Outcome want = trial.run(subject(), {naive_});
    trial.inputs = map_items(trial.inputs, place);
    if (!trial.exact) trial.outputs = map_items(trial.outputs, place);

    const std::vector<Handle> handles = detail::on_each_isa(handle);
    const Handle& on = handles[random_.between(0, std::ssize(handles) - 1)];
    trace("  on " + to_string(on) + ", " + trial.describe(subject().schema()));
    // Guard zones show stray writes. Without them, a sanitizer sees stray reads.
    compare(trial.run(subject(), {on}, {.guards = random_.chance(0.5)}), want, precision);
  }

  /// Where nothing bounds the count, a wild value could make the exact form of any size.
  bool has_small_count(const detail::Trial& bounded) const {
    const HostTensors outputs = bounded.run(subject(), {naive_}).outputs;
    return subject().schema().outputs.back().name != "count" || outputs.back().at(0).get(0) <= 1024;
  }

  void compare(const detail::Outcome& got, const detail::Outcome& want, double precision) const {
    expect_that(got.index_error == want.index_error,
                "its error '" + got.index_error + "' is '" + want.index_error + "'");
    if (change_.changed_a_real()) return;
    for (size_t field = 0; field < want.outputs.size(); ++field) {
      const std::string name(subject().schema().outputs[field].name);
      for (size_t i = 0; i < want.outputs[field].size(); ++i) {
        if (is_float(want.outputs[field][i].dtype())) {
          expect_roughly(name, got.outputs[field][i], want.outputs[field][i], precision);
        } else {
          expect_same(name, got.outputs[field][i], want.outputs[field][i]);
        }
      }
    }
  }

  Subject subject_;
  const HostTensors& values_;
  Generator& random_;
  ParameterChange change_;
  Layouts in_;
  Handle naive_ = Handle::naive();
};

}  // namespace

void trace(const std::string& call) {
  if (setting("TENON_TRACE", 0) != 0) std::cerr << call << '\n';
}

std::string describe_call(const Subject& subject, const Layouts& inputs) {
  std::string line = to_string(subject.op);
  for (size_t field = 0; field < inputs.size(); ++field) {
    for (const TensorLayout& layout : inputs[field]) {
      line.append(", ").append(subject.schema().inputs[field].name).append(" " + to_string(layout));
    }
  }
  return line;
}

Fate call_disturbed(const AnyCase& given, const HostTensors& values, const Handle& handle,
                    Generator& random) {
  DisturbedCall call(given, values, random);
  trace(call.describe());
  try {
    return call.make(handle);
  } catch (const Error& error) {
    throw CheckFailure(call.describe() + ": " + error.what());
  }
}

}  // namespace tenon::test
