#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdio>

#include "workload.h"

namespace tenon::bench {
namespace {

bool any_failed = false;

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// Alternates the call with a copy: the call then starts with cold caches, and the floor drifts
/// with the machine as the call does.
void measure(benchmark::State& state, const Machine* machine, const Workload& workload) try {
  const Prepared call = workload.prepare(*machine);
  std::vector<double> times;
  std::vector<double> bandwidths;
  for (int64_t run = 0; run < setting("TENON_BENCH_RUNS", 15); ++run) {
    bandwidths.push_back(machine->copy_bandwidth());
    times.push_back(machine->seconds(call.run));
  }
  while (state.KeepRunning()) state.SetIterationTime(median(times));
  state.SetLabel(std::string(call.kernel));
  state.counters["workspace MB"] = static_cast<double>(call.workspace_bytes) / 1e6;
  if (call.flops != 0) {
    state.counters["TFLOP/s"] = static_cast<double>(call.flops) / median(times) / 1e12;
    return;
  }
  const double rate = static_cast<double>(call.floor_bytes) / median(times);
  state.counters["GB/s"] = rate / 1e9;
  state.counters["copy GB/s"] = median(bandwidths) / 1e9;
  state.counters["% of floor"] = 100 * rate / median(bandwidths);
} catch (const std::exception& error) {
  any_failed = true;
  state.SkipWithError(error.what());
}

std::unique_ptr<Machine> add_machine(const std::string& prefix,
                                     std::unique_ptr<Machine> (*make)()) try {
  std::unique_ptr<Machine> machine = make();
  benchmark::AddCustomContext(prefix, machine->name());
  std::vector<Workload> workloads;
  // The rows that are quickest to set up come first, in case the run is cut short.
  for (const auto family :
       {training_workloads, dense_workloads, growth_workloads, indexing_workloads}) {
    std::ranges::move(family(), std::back_inserter(workloads));
  }
  for (const Workload& workload : workloads) {
    benchmark::RegisterBenchmark((prefix + "/" + workload.name).c_str(), measure, machine.get(),
                                 workload)
        ->Iterations(1)
        ->UseManualTime()
        ->Unit(benchmark::kMillisecond);
  }
  return machine;
} catch (const UnsupportedError& error) {
  std::fprintf(stderr, "No %s rows: %s\n", prefix.c_str(), error.what());
  return nullptr;
}

}  // namespace
}  // namespace tenon::bench

int main(int argc, char** argv) {
  namespace bench = tenon::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const auto cpu = bench::add_machine("cpu", bench::make_cpu);
#ifdef TENON_BENCH_GPU
  const auto gpu = bench::add_machine("gpu", bench::make_gpu);
#endif
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return bench::any_failed ? 1 : 0;
}
