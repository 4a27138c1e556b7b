#include "common/dispatch/report.h"

#include <chrono>
#include <cmath>
#include <cstdio>

#include "common/core/text.h"
#include "common/dispatch/validation.h"

namespace tenon {
namespace detail {
namespace {

template <class Tensor>
std::string describe(const std::vector<TensorSchema>& names,
                     const TensorArguments<Tensor>& fields) {
  std::string line;
  for (size_t field = 0; field < names.size(); ++field) {
    const size_t items = fields[field].size();
    for (size_t item = 0; item < items; ++item)
      line += text(" {}={}", item_name(names[field].name, item, items), fields[field][item].layout);
  }
  return line;
}

}  // namespace

std::string join(const std::vector<std::string_view>& names) {
  std::string joined;
  for (const std::string_view name : names) joined.append(joined.empty() ? "" : ", ").append(name);
  return joined;
}

void log_call(const CallEvent& event) {
  const Device& device = Pipeline::device_of(event.op.handle());
  const auto log = [&](const std::string& outcome) {
    std::fputs(text("tenon: {} | {}\n", event, outcome).c_str(), stderr);
  };
  if (event.stage == CallEvent::Stage::failed) return log("failed");
  const bool is_finished = event.stage == CallEvent::Stage::finished;
  if (device.is_capturing()) {
    if (is_finished) log("captured");
    return;
  }
  const auto start = std::chrono::steady_clock::now();
  device.wait();
  const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
  if (is_finished) log(text("{} ms", std::round((event.seconds + waited.count()) * 1e6) / 1000));
}

}  // namespace detail

std::string to_string(const CallEvent& event) {
  const Schema& schema = event.op.schema();
  return detail::text("{}{} ->{} | {}", event.op, detail::describe(schema.inputs, event.inputs),
                      detail::describe(schema.outputs, event.outputs), event.kernel);
}

std::string to_string(const Explanation& explanation) {
  std::string lines;
  for (const Candidate& candidate : explanation.candidates) {
    if (!lines.empty()) lines += '\n';
    if (!candidate.declined.empty()) {
      lines += detail::text("{}: declines: {}", candidate.name, candidate.declined);
      continue;
    }
    lines += detail::text("{}: {}, with {} bytes of workspace", candidate.name,
                          candidate.name == explanation.kernel ? "runs" : "could run",
                          candidate.workspace_bytes);
    if (!candidate.repacked.empty()) lines += ", repacking " + detail::join(candidate.repacked);
  }
  return lines;
}

}  // namespace tenon
