#include "runner/agent/gpu_inspection.h"

#include <csignal>
#include <functional>

#include "runner/agent/gpu_surveyor.h"
#include "runner/launch/signal_queue.h"
#include "runner/lease/lessee.h"

namespace gpurun {
namespace {

template <typename Work>
void work_until(const Work& work, const std::function<bool()>& done) {
  const SignalQueue deaths({SIGCHLD});
  while (!done()) {
    std::vector<pollfd> watched;
    deaths.watch(watched);
    work.watch(watched);
    wait_for(watched, kHeartbeatInterval);
    static_cast<void>(deaths.take());
  }
}

}  // namespace

GpuInspection inspect_gpus(SurveyRequest request) {
  request.attention = true;
  request.take = {.most = GpuCount::kAll};
  request.lessee = new_lessee({});
  request.lessee.only_tests = true;
  GpuLease lease;
  GpuSurveyor surveyor(request, lease);
  work_until(surveyor, [&] { return surveyor.advance(); });
  GpuInspection inspection{.seen = surveyor.seen(), .survey = diagnose_gpus(surveyor.seen())};
  for (Gpu& gpu : inspection.survey.gpus) {
    if (!gpu.held && gpu.usable()) gpu.obstacle = describe_leased(gpu);
  }
  NcclTester tester(inspection.survey, request.environment);
  work_until(tester, [&] { return tester.advance(); });
  inspection.links = tester.tests();
  return inspection;
}

}  // namespace gpurun
