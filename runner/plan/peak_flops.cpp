#include "runner/plan/peak_flops.h"

#include <algorithm>
#include <array>

namespace gpurun {
namespace {

/// Operations of one multiprocessor in one cycle, on dense matrices.
struct Throughput {
  int capability;
  double fp32, tf32 = 0, bf16 = 0;
};

constexpr auto kThroughputs = std::to_array<Throughput>({{30, 384},
                                                         {35, 384},
                                                         {37, 384},
                                                         {50, 256},
                                                         {52, 256},
                                                         {60, 128},
                                                         {61, 256},
                                                         {70, 128},
                                                         {75, 128},
                                                         {80, 128, 1024, 2048},
                                                         {86, 256, 512, 1024},
                                                         {89, 256, 512, 1024},
                                                         {90, 256, 2048, 4096},
                                                         {100, 256, 4096, 8192},
                                                         {120, 256, 512, 1024}});

}  // namespace

double peak_flops(const Gpu& gpu, Precision precision) {
  const auto* found = std::ranges::find(kThroughputs, gpu.capability, &Throughput::capability);
  if (found == kThroughputs.end()) return 0;
  double each_cycle = found->fp32;
  if (precision != Precision::fp32) {
    // A GeForce's tensor cores add up in float32 at half their rate.
    const double rate = gpu.name.find("GeForce") != std::string::npos ? 0.5 : 1;
    each_cycle = rate * (precision == Precision::bf16 ? found->bf16 : found->tf32);
  }
  return each_cycle * gpu.multiprocessors * gpu.clock_khz * 1e3;
}

double peak_flops(const Plan& plan) {
  double all = 0;
  for (const Gpu& gpu : plan.gpus()) {
    const double one = peak_flops(gpu, plan.precision);
    if (one == 0) return 0;
    all += one;
  }
  return all;
}

}  // namespace gpurun
