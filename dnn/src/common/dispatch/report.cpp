#include "common/dispatch/report.h"

#include <chrono>
#include <cmath>
#include <cstdio>

#include "common/core/text.h"
#include "common/dispatch/validation.h"

namespace tenon {
namespace detail {
namespace {

std::string join(const std::vector<std::string_view>& names) {
  std::string joined;
  for (const std::string_view name : names) joined.append(joined.empty() ? "" : ", ").append(name);
  return joined;
}

template <class Tensor>
std::string describe(const Names& names, Fields<Tensor> fields) {
  std::string line;
  for (size_t field = 0; field < fields.size(); ++field) {
    const size_t items = fields[field].size();
    for (size_t item = 0; item < items; ++item) {
      line += text(" {}={}", item_name(names, field, item, items), fields[field][item].layout);
    }
  }
  return line;
}

}  // namespace

void run_logged(const Device& device, const Signature& signature, const std::string& param,
                std::string_view kernel, Fields<ConstTensorND> in, Fields<TensorND> out,
                FunctionRef<void()> work) {
  const auto log = [&](const std::string& outcome) {
    const std::string line =
        text("tenon: {}{} ->{} | {} | {}\n", param, describe(signature.inputs, in),
             describe(signature.outputs, out), kernel, outcome);
    std::fputs(line.c_str(), stderr);
  };
  if (device.is_capturing()) {
    work();
    log("captured");
    return;
  }
  device.wait();
  const auto start = std::chrono::steady_clock::now();
  try {
    work();
  } catch (const Error&) {
    log("failed");
    throw;
  }
  device.wait();
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  log(text("{} ms", std::round(time.count()) / 1000));
}

void throw_no_kernel(const Signature& signature, const Explanation& explanation) {
  fail<UnsupportedError>("{}: no kernel can run this call\n{}", signature.name, explanation);
}

void throw_unknown_kernel(const Signature& signature, std::string_view name,
                          const std::vector<std::string_view>& known) {
  fail<UnsupportedError>("{}: this handle has no kernel '{}'; it has {}", signature.name, name,
                         join(known));
}

}  // namespace detail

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
