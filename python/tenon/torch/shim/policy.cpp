#include "policy.h"

#include <deque>
#include <sstream>
#include <stdexcept>

#include "thread_log.h"

namespace tenon::shim {
namespace {

// Other threads may still be calling operators when the process ends, so this is never destroyed.
std::deque<RoutedOperator>& all_operators = *new std::deque<RoutedOperator>;

/// What `install` last asked for. Other threads may read it while it changes.
struct {
  std::array<std::atomic<bool>, kMostOperators> routes;
  std::atomic<bool> always, allow_winograd;
} installed;

thread_local int open_routes = 0;

}  // namespace

const RoutedOperator& add_operator(std::string_view name) {
  for (const RoutedOperator& op : all_operators) {
    if (op.name == name) return op;
  }
  if (all_operators.size() == kMostOperators) throw std::logic_error("too many routed operators");
  RoutedOperator& op = all_operators.emplace_back();
  op.name = name;
  op.number = all_operators.size() - 1;
  return op;
}

std::string operator_names() {
  std::string names;
  for (const RoutedOperator& op : all_operators) names.append(op.name).append(" ");
  return names;
}

OperatorSet operators_named(std::string_view names) {
  OperatorSet set;
  std::istringstream words{std::string(names)};
  for (std::string word; words >> word;) {
    for (const RoutedOperator& op : all_operators) {
      if (op.name == word) set.set(op.number);
    }
  }
  return set;
}

std::optional<Policy> policy_for(const RoutedOperator& op) {
  if (thread_wants(op)) return Policy{.always = true, .is_for_thread = true};
  if (!installed.routes[op.number]) return {};
  return Policy{.always = installed.always, .allow_winograd = installed.allow_winograd};
}

void count_call(const RoutedOperator& op, const Policy& policy, std::optional<Decline> reason) {
  if (open_routes > 0) return;
  if (!policy.is_for_thread) {
    const size_t column = reason ? static_cast<size_t>(*reason) : kDeclineTexts.size();
    op.counts[column].fetch_add(1, std::memory_order_relaxed);
  } else if (!reason) {
    note_routed_for_thread(op);
  }
}

InsideRoute::InsideRoute() { ++open_routes; }
InsideRoute::~InsideRoute() { --open_routes; }

void install(const OperatorSet& operators, bool always, bool allow_winograd) {
  installed.always = always;
  installed.allow_winograd = allow_winograd;
  for (size_t i = 0; i < kMostOperators; ++i) installed.routes[i] = operators[i];
}

std::string take_installed_counts() {
  std::ostringstream lines;
  for (const RoutedOperator& op : all_operators) {
    for (size_t i = 0; i < op.counts.size(); ++i) {
      if (op.counts[i] == 0) continue;
      lines << op.name << '\t' << std::to_string(op.counts[i].exchange(0)) << '\t'
            << (i < kDeclineTexts.size() ? kDeclineTexts[i] : "") << '\n';
    }
  }
  return lines.str();
}

}  // namespace tenon::shim
