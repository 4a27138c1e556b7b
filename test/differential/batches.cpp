#include "differential/batches.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <iostream>

#include "common/core/text.h"
#include "differential/trial.h"
#include "tenon/checker/random.h"

namespace tenon::test::differential {
namespace {

using detail::text;

// A child's report is a series of lines, each of which begins with one of these.
constexpr std::string_view kCase = "case ", kKernel = "kernel ", kFailure = "failure ";

constexpr unsigned kSecondsToHang = 30;

uint64_t seed_of(const Batch& batch, int64_t number) {
  return Generator(Generator(batch.seed).bits() + number).bits();
}

Case case_of(const Batch& batch, int64_t number) {
  const std::vector<Case>& known = known_cases();
  return number < std::ssize(known) ? known[number] : random_case(seed_of(batch, number));
}

std::string cause_of_death(int status) {
  // The shell that started the child may pass its signal on as an exit code.
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;
  if (signal == SIGALRM) return "it hung";
  return signal > 0 ? text("the process died: {}", strsignal(signal))
                    : text("the process ended with status {}", WEXITSTATUS(status));
}

/// Runs one child, and returns the number of the first case that it did not start.
int64_t run_child(const Batch& batch, Tally& tally) {
  // A mere fork would not do, since Tenon keeps to one thread in a forked child.
  const std::string command = text(
      "ONEDNN_MAX_CPU_ISA={} OMP_WAIT_POLICY=passive exec /proc/{}/exe --child --isa {} "
      "--seed {} --first {} --cases {}",
      batch.isa.for_onednn, getpid(), batch.isa.name, batch.seed, batch.begin,
      batch.end - batch.begin);
  FILE* const report = popen(command.c_str(), "re");
  detail::require<Error>(report != nullptr, "no child could be started: {}", strerror(errno));

  int64_t number = batch.begin;
  std::string kernel = "start";
  const auto fail = [&](std::string_view what) {
    ++tally.failures;
    std::cout
        << text("FAILED {}: {}\n  {}\n  repeat it with --isa {} --seed {} --first {} --cases 1\n",
                kernel, what, to_string(case_of(batch, number)), batch.isa.name, batch.seed, number)
        << std::flush;
  };
  for (std::array<char, 4096> buffer{}; fgets(buffer.data(), buffer.size(), report) != nullptr;) {
    const std::string line(buffer.data(), std::strcspn(buffer.data(), "\n"));
    if (line.starts_with(kCase)) {
      number = std::stoll(line.substr(kCase.size()));
      ++tally.cases;
    } else if (line.starts_with(kKernel)) {
      ++tally.runs[kernel = line.substr(kKernel.size())];
    } else if (line.starts_with(kFailure)) {
      fail(line.substr(kFailure.size()));
    } else {
      std::cout << line + '\n';  // Such as the lines of ONEDNN_VERBOSE.
    }
  }
  if (const int status = pclose(report); status != 0) fail(cause_of_death(status));
  return number + 1;
}

}  // namespace

std::vector<InstructionSet> instruction_sets() {
  std::vector<InstructionSet> all;
  const Isa best = Handle::x86().info().isa;
  if (best >= Isa::sse4) all.push_back({"sse4", "SSE41", Isa::sse4});
  if (__builtin_cpu_supports("avx")) all.push_back({"avx", "AVX", Isa::sse4});
  if (best >= Isa::avx2) all.push_back({"avx2", "AVX2", Isa::avx2});
  if (best >= Isa::avx512) all.push_back({"avx512", "AVX512_CORE", Isa::avx512});
  // It is oneDNN's own choice here, which on some processors includes AMX.
  if (best >= Isa::avx512 && __builtin_cpu_supports("avx512bf16"))
    all.push_back({"avx512_bf16", "ALL", Isa::avx512});
  return all;
}

void Tally::add(const Tally& other) {
  cases += other.cases;
  failures += other.failures;
  for (const auto& [kernel, count] : other.runs) runs[kernel] += count;
}

void run_here(const Batch& batch) {
  const Observer observer = {
      [](std::string_view kernel) { std::cout << kKernel << kernel << std::endl; },
      [](std::string_view what) { std::cout << kFailure << what << std::endl; }};
  for (int64_t number = batch.begin; number < batch.end; ++number) {
    std::cout << kCase << number << std::endl;
    alarm(kSecondsToHang);
    run_trial(case_of(batch, number), batch.isa.for_tenon, ~seed_of(batch, number), observer);
  }
}

Tally run_in_children(Batch batch) {
  Tally tally;
  while (batch.begin < batch.end) batch.begin = run_child(batch, tally);
  return tally;
}

}  // namespace tenon::test::differential
