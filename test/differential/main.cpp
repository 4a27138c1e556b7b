// Holds every x86 kernel of the operators that call oneDNN against the reference, on random calls
// of realistic sizes. The specs' cases are too small to reach most of oneDNN's kernels.

#include <atomic>
#include <charconv>
#include <iostream>
#include <mutex>
#include <thread>

#include "common/core/text.h"
#include "differential/batches.h"

namespace tenon::test::differential {
namespace {

constexpr const char* kUsage = R"(usage: tenon_differential [OPTION...]
  --cases N     how many cases to run on each instruction set (1000)
  --seed S      what the random cases follow from (1)
  --first N     the number of the first case (0)
  --isa NAME    only this instruction set: sse4, avx, avx2, avx512 or avx512_bf16
  --jobs J      how many processes run at once (one for each core)
  --seconds T   start no more batches after this time
  --child       run in this process, as a debugger needs; ONEDNN_MAX_CPU_ISA is then yours to set
)";

struct Options {
  int64_t cases = 1000, seed = 1, first = 0, seconds = INT32_MAX;
  int64_t jobs = std::max(std::thread::hardware_concurrency(), 1U);
  std::vector<InstructionSet> isas = instruction_sets();
  bool is_child = false;
};

int64_t number_for(std::string_view option, std::string_view value, int64_t least) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
  detail::require<Error>(error == std::errc() && end == value.data() + value.size() &&
                             number >= least && number <= INT32_MAX,
                         "{} takes a whole number from {} up to 2^31, not '{}'", option, least,
                         value);
  return number;
}

Options parse(std::span<char* const> arguments) {
  Options options;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::string_view option = arguments[i];
    const auto value = [&]() -> std::string_view {
      detail::require<Error>(++i < arguments.size(), "{} needs a value", option);
      return arguments[i];
    };
    if (option == "--cases") {
      options.cases = number_for(option, value(), 1);
    } else if (option == "--seed") {
      options.seed = number_for(option, value(), 0);
    } else if (option == "--first") {
      options.first = number_for(option, value(), 0);
    } else if (option == "--jobs") {
      options.jobs = number_for(option, value(), 1);
    } else if (option == "--seconds") {
      options.seconds = number_for(option, value(), 1);
    } else if (option == "--isa") {
      const std::string_view name = value();
      std::erase_if(options.isas, [&](const InstructionSet& isa) { return isa.name != name; });
      detail::require<Error>(!options.isas.empty(), "this processor has no '{}'", name);
    } else if (option == "--child") {
      options.is_child = true;
    } else {
      detail::fail<Error>("there is no option {}", option);
    }
  }
  detail::require<Error>(!options.isas.empty(), "this processor lacks SSE4.2");
  return options;
}

/// The instruction sets take turns, so that a run which is cut short has covered them alike.
std::vector<Batch> batches_of(const Options& options) {
  constexpr int64_t kBatch = 250;
  std::vector<Batch> batches;
  const int64_t end = options.first + options.cases;
  for (int64_t begin = options.first; begin < end; begin += kBatch) {
    for (const InstructionSet& isa : options.isas)
      batches.push_back(
          {isa, static_cast<uint64_t>(options.seed), begin, std::min(begin + kBatch, end)});
  }
  return batches;
}

/// Returns a tally for each instruction set.
std::map<std::string, Tally> run_all(const Options& options) {
  const std::vector<Batch> batches = batches_of(options);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(options.seconds);
  std::map<std::string, Tally> tallies;
  std::mutex mutex;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = 0; (i = next++) < batches.size();) {
      if (std::chrono::steady_clock::now() > deadline) return;
      const Tally tally = run_in_children(batches[i]);
      const std::lock_guard lock(mutex);
      tallies[batches[i].isa.name].add(tally);
    }
  };
  std::vector<std::thread> jobs(std::min(options.jobs, std::ssize(batches)));
  for (std::thread& job : jobs) job = std::thread(work);
  for (std::thread& job : jobs) job.join();
  return tallies;
}

int run(const Options& options) {
  if (options.is_child) {
    for (const Batch& batch : batches_of(options)) run_here(batch);
    return 0;
  }
  int64_t failures = 0;
  for (const auto& [isa, tally] : run_all(options)) {
    std::cout << isa << ": " << tally.cases << " cases, " << tally.failures << " failures\n";
    for (const auto& [kernel, count] : tally.runs) {
      if (kernel.starts_with("x86.")) std::cout << "  " << kernel << " ran " << count << " times\n";
    }
    failures += tally.failures;
  }
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace tenon::test::differential

int main(int argc, char** argv) {
  namespace differential = tenon::test::differential;
  differential::Options options;
  try {
    options = differential::parse({argv + 1, argv + argc});
  } catch (const tenon::Error& error) {
    std::cerr << error.what() << '\n' << differential::kUsage;
    return 2;
  }
  return differential::run(options);
}
