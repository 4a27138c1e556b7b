#pragma once

#include "common/dispatch/kernel.h"
#include "tenon/detail/fields.h"

// Some operators are variants of a fuller one, as RmsNorm is of LayerNorm. Their tensors go by its
// names, so one analysis and one kernel can serve them all.

namespace tenon::detail {

/// A `To` with the fields of `from` that have the same names. Its other fields are left empty.
template <class To, const Names& kTo, const Names& kFrom, class T, class From>
To match_fields(const From& from) {
  static constexpr auto kSources = [] {
    std::array<size_t, kTo.size()> sources{};
    for (size_t i = 0; i < kTo.size(); ++i) sources[i] = kFrom.find(kTo[i]);
    return sources;
  }();
  const auto fields = fields_of<kFrom.size()>(from);
  To to;
  for_each_member<kTo.size()>(to, [&](size_t i, auto& field) {
    if (kSources[i] < kFrom.size()) assign_items<T>(field, fields[kSources[i]]);
  });
  return to;
}

template <class Op>
inline constexpr Names kInputNames = Op::signature.inputs;
template <class Op>
inline constexpr Names kOutputNames = Op::signature.outputs;

template <class To, class From>
InputsOf<To> inputs_as(const InputsOf<From>& in) {
  return match_fields<InputsOf<To>, kInputNames<To>, kInputNames<From>, ConstTensorND>(in);
}

/// For tensors, layouts or hints.
template <class To, class From, class T = TensorND>
OutputsOf<To, T> outputs_as(const OutputsOf<From, T>& out) {
  return match_fields<OutputsOf<To, T>, kOutputNames<To>, kOutputNames<From>, T>(out);
}

/// The tensors of a call, as those of `Full`. One that the variant lacks has a null pointer.
template <class Full>
struct Tensors {
  InputsOf<Full> in;
  OutputsOf<Full> out;

  template <class Op>
  explicit Tensors(const Call<Op>& call)
      : in(inputs_as<Full, Op>(call.in)), out(outputs_as<Full, Op>(call.out)) {}
};

}  // namespace tenon::detail
