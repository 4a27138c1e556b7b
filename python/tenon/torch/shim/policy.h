#pragma once

#include <atomic>
#include <bitset>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "result.h"

// Who has asked for routes, and the count of what became of each call. `install` asks for the whole
// process, and `enable` for one thread.

namespace tenon::shim {

inline constexpr size_t kMostOperators = 512;

/// An operator that has a route, such as "add_". Its overloads share it.
struct RoutedOperator {
  std::string_view name;
  size_t number = 0;
  /// Calls under `install`: those declined, by reason, and last those routed.
  mutable std::array<std::atomic<int64_t>, kDeclineTexts.size() + 1> counts{};
};

/// The operator of this name, which is added if it is new. Only the building of the table calls it.
const RoutedOperator& add_operator(std::string_view name);
/// The names of all of them, with a space after each.
std::string operator_names();

/// A set of operators, by their numbers.
using OperatorSet = std::bitset<kMostOperators>;
/// The set for names that spaces separate.
OperatorSet operators_named(std::string_view names);

struct Policy {
  bool always = false;
  bool allow_winograd = false;
  bool is_for_thread = false;  ///< It comes from `enable`, and not from `install`.
};

/// How this thread is to treat a call of `op` now. Nothing if nobody has asked for its route.
std::optional<Policy> policy_for(const RoutedOperator& op);
/// Counts a call that was routed or, if there is a reason, declined.
void count_call(const RoutedOperator& op, const Policy& policy, std::optional<Decline> reason);

/// Marks the time for which a route runs on this thread. The ATen operators that it calls may be
/// routed in their turn, but they are not the user's calls, and are not counted.
class InsideRoute {
 public:
  InsideRoute();
  InsideRoute(const InsideRoute&) = delete;
  InsideRoute& operator=(const InsideRoute&) = delete;
  ~InsideRoute();
};

/// Sets the routes of the whole process. An empty set turns them off.
void install(const OperatorSet& operators, bool always, bool allow_winograd);
/// The counts under `install` since the last call of this function. Each line has an operator, a
/// count, and the reason for declining or nothing, with tabs between them.
std::string take_installed_counts();

}  // namespace tenon::shim
