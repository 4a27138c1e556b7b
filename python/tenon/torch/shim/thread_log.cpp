#include "thread_log.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <map>
#include <mutex>
#include <sstream>

namespace tenon::shim {
namespace {

struct Log {
  struct Counts {
    int64_t routed = 0, others = 0;
  };

  uint64_t thread = 0;  ///< As RecordFunction numbers it.
  at::CallbackHandle callback = 0;
  OperatorSet operators;
  std::map<std::string, Counts, std::less<>> counts;
};

std::mutex logs_mutex;
auto& open_logs = *new std::map<int64_t, Log, std::greater<>>;  // The latest comes first.
std::atomic<bool> has_open_logs = false;

/// What this thread is running.
thread_local struct {
  /// Autograd runs a GPU's backward pass on threads of its own. Each of those then follows the logs
  /// of the thread that ran the forward pass. Zero stands for this thread.
  uint64_t works_for = 0;
  std::string_view name;                   ///< Of the outermost call that counts, if one is open.
  const RoutedOperator* routed = nullptr;  ///< That operator, once its route has run.
} running;

uint64_t followed_thread() {
  return running.works_for != 0 ? running.works_for : at::RecordFunction::currentThreadId();
}

bool has_log(uint64_t thread) {
  const std::lock_guard lock(logs_mutex);
  return std::ranges::any_of(open_logs, [&](const auto& it) { return it.second.thread == thread; });
}

bool reaches_kernel(const c10::OperatorName& name) {
  const auto op = c10::Dispatcher::singleton().findOp(name);
  return op && (op->hasKernelForDispatchKey(c10::DispatchKey::CPU) ||
                !op->hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd));
}

/// `torch.compile` calls operators on tensors without data, to find their shapes.
bool is_tracing() {
  using c10::impl::TorchDispatchModeKey;
  return c10::impl::TorchDispatchModeTLS::get_mode(TorchDispatchModeKey::FAKE).has_value();
}

/// A context marks the calls at whose end there is something to do.
std::unique_ptr<at::ObserverContext> on_start(const at::RecordFunction& call) {
  struct Marked : at::ObserverContext {};
  if (call.scope() == at::RecordScope::BACKWARD_FUNCTION) {
    if (has_log(followed_thread())) return nullptr;
    running.works_for = call.forwardThreadId();
    return std::make_unique<Marked>();
  }
  if (!running.name.empty() || is_tracing()) return nullptr;
  const std::optional<c10::OperatorName> name = call.operator_name();
  if (!name || !reaches_kernel(*name)) return nullptr;
  const std::string_view qualified = call.name();
  running.name = qualified.substr(qualified.rfind(':') + 1);
  running.routed = nullptr;
  return std::make_unique<Marked>();
}

/// `routed` is the operator whose route took the call, or null.
void count_in_logs(const std::string& name, const RoutedOperator* routed) {
  const std::lock_guard lock(logs_mutex);
  for (auto& [number, log] : open_logs) {
    if (log.thread != followed_thread()) continue;
    if (routed != nullptr && log.operators[routed->number]) {
      ++log.counts[name].routed;
      return;
    }
    ++log.counts[name].others;
  }
}

void on_end(const at::RecordFunction& call, at::ObserverContext* context) {
  if (context == nullptr) return;
  if (call.scope() == at::RecordScope::BACKWARD_FUNCTION) {
    running.works_for = 0;
    return;
  }
  count_in_logs(std::string(std::exchange(running.name, {})), running.routed);
}

}  // namespace

int64_t open_log(const OperatorSet& operators) {
  static int64_t last_number = 0;
  const auto watcher = at::RecordFunctionCallback(on_start, on_end)
                           .scopes({at::RecordScope::FUNCTION, at::RecordScope::BACKWARD_FUNCTION});
  const std::lock_guard lock(logs_mutex);
  Log& log = open_logs[++last_number];
  log.thread = at::RecordFunction::currentThreadId();
  log.callback = at::addThreadLocalCallback(watcher);
  log.operators = operators;
  has_open_logs = true;
  return last_number;
}

void close_log(int64_t number) {
  const std::lock_guard lock(logs_mutex);
  const auto log = open_logs.extract(number);
  has_open_logs = !open_logs.empty();
  if (log && log.mapped().thread == at::RecordFunction::currentThreadId())
    at::removeCallback(log.mapped().callback);
}

std::string take_logged_counts(int64_t number) {
  const std::lock_guard lock(logs_mutex);
  const auto log = open_logs.find(number);
  if (log == open_logs.end()) return {};
  std::ostringstream lines;
  for (const auto& [name, counts] : std::exchange(log->second.counts, {}))
    lines << name << '\t' << std::to_string(counts.routed) << '\t' << std::to_string(counts.others)
          << '\n';
  return lines.str();
}

bool thread_wants(const RoutedOperator& op) {
  if (!has_open_logs) return false;
  const std::lock_guard lock(logs_mutex);
  return std::ranges::any_of(open_logs, [&](const auto& it) {
    return it.second.thread == followed_thread() && it.second.operators[op.number];
  });
}

void note_routed_for_thread(const RoutedOperator& op) {
  if (op.name == running.name) running.routed = &op;
  if (!running.name.empty()) return;
  // No call that counts is open, so this one is composite. It counts only because it was routed.
  count_in_logs(std::string(op.name), &op);
}

}  // namespace tenon::shim
