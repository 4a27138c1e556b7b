#include "common/plans/index_rule.h"

#include "common/core/text.h"
#include "common/plans/strided.h"

namespace tenon::detail {
namespace {

std::string subscript(const IndexRule& rule, int64_t position) {
  std::string coordinates;
  for (const int64_t at : unravel(position, rule.shape)) {
    coordinates += text("{}{}", coordinates.empty() ? "" : ", ", at);
  }
  return rule.shape.empty() ? rule.name : text("{}[{}]", rule.name, coordinates);
}

std::string complaint(const IndexFault& fault) {
  const IndexRule& rule = fault.rule;
  if (rule.kind == IndexRule::Kind::coordinates) {
    return text("is out of range for axis {} of {} {}{}",
                rule.first_axis + fault.position % rule.arity, rule.target, rule.target_dtype,
                rule.target_shape);
  }
  if (rule.kind == IndexRule::Kind::columns) {
    return text("is out of range for {} columns", rule.limit);
  }
  if (rule.kind == IndexRule::Kind::labels)
    return text("is out of range for {} classes", rule.limit);
  if (fault.value < 0) return "is negative";
  if (rule.kind == IndexRule::Kind::lengths) return text("exceeds the {} positions", rule.limit);
  if (rule.kind == IndexRule::Kind::counts) return "is too large";
  if (fault.value < fault.previous) {
    return text("is less than {} = {}", subscript(rule, fault.position - 1), fault.previous);
  }
  return text("points past the {} entries of {}", rule.limit, rule.target);
}

}  // namespace

void throw_index_error(const IndexFault& fault) {
  fail<IndexError>("{}: {} = {} {}", fault.rule.op, subscript(fault.rule, fault.position),
                   fault.value, complaint(fault));
}

void check_indices(const IndexRule& rule, IndexArray values, int64_t begin, int64_t end) {
  for (int64_t position = begin; position < end; ++position) {
    const int64_t value = values[position];
    const int64_t previous = rule.previous(values, position);
    if (!rule.allows(position, value, previous)) {
      throw_index_error({rule, position, value, previous});
    }
  }
}

}  // namespace tenon::detail
