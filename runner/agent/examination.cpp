#include "runner/agent/examination.h"

#include <algorithm>
#include <csignal>
#include <functional>
#include <map>
#include <utility>

#include "runner/agent/surveyor.h"
#include "runner/launch/nccl_settings.h"
#include "runner/launch/signal_queue.h"

namespace gpurun {
namespace {

template <typename Work>
void work_until(const Work& work, const std::function<bool()>& done) {
  const SignalQueue deaths({SIGCHLD});
  while (!done()) {
    std::vector<pollfd> watched;
    deaths.watch(watched);
    work.watch(watched);
    wait_for(watched, kPulse);
    static_cast<void>(deaths.take());
  }
}

void share_out(const std::map<std::size_t, Frame>& shares,
               const std::vector<ProbeProcess*>& ranks) {
  for (ProbeProcess* process : ranks) {
    for (const auto& [rank, share] : shares) process->send(share);
  }
}

/// What went wrong first, if anything did.
std::optional<std::string> try_sum(const std::vector<Gpu>& gpus, const std::string& nccl,
                                   Probes& probes, const std::vector<Variable>& settings) {
  std::vector<ProbeProcess*> ranks;
  ranks.reserve(gpus.size());
  for (const Gpu& gpu : gpus) {
    const probe::Sum request{gpu.uuid, nccl, static_cast<int>(ranks.size()),
                             static_cast<int>(gpus.size())};
    ranks.push_back(&probes.start(encode(request), settings));
  }
  std::map<std::size_t, Frame> shares;
  std::size_t passed = 0;
  std::optional<std::string> failure;
  work_until(probes, [&] {
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      for (Frame& frame : ranks[rank]->answers()) {
        if (frame.holds<probe::Passed>()) ++passed;
        if (frame.holds<probe::Share>()) shares[rank] = std::move(frame);
      }
      if (const std::optional<Mishap>& mishap = ranks[rank]->mishap(); mishap && !failure) {
        failure = "on " + gpu_label(gpus[rank].index, gpus[rank].name) + ", " + mishap->cause;
      }
    }
    if (shares.size() == ranks.size()) share_out(std::exchange(shares, {}), ranks);
    if (failure || passed == ranks.size()) probes.stop();
    return std::ranges::all_of(ranks, &ProbeProcess::over);
  });
  if (!failure && passed < ranks.size()) failure = "the test ended without an answer";
  return failure;
}

std::vector<LinkTest> test_links(const GpuSurvey& survey, const SurveyRequest& request) {
  std::vector<Gpu> gpus;
  std::ranges::copy_if(survey.gpus, std::back_inserter(gpus), &Gpu::usable);
  if (gpus.size() < 2 || survey.nccl.path.empty()) return {};

  const std::vector<std::pair<LinkTest, Rung>> ways = {
      {{"NCCL", ""}, Rung::nccl},
      {{"NCCL without peer-to-peer copies", "NCCL_P2P_DISABLE=1"}, Rung::no_peer_to_peer},
      {{"NCCL without peer-to-peer copies or shared memory",
        "NCCL_P2P_DISABLE=1 NCCL_SHM_DISABLE=1"},
       Rung::no_shared_memory}};
  Probes probes(request.environment);
  std::vector<LinkTest> tests;
  for (const auto& [way, rung] : ways) {
    tests.emplace_back(way).failure = try_sum(gpus, survey.nccl.path, probes, nccl_settings(rung));
    if (!tests.back().failure) break;
  }
  return tests;
}

}  // namespace

Examination examine(const SurveyRequest& request) {
  Surveyor surveyor(request);
  work_until(surveyor, [&] { return surveyor.advance(); });
  Examination examination{.seen = surveyor.seen(), .survey = conclude(surveyor.seen())};
  examination.links = test_links(examination.survey, request);
  return examination;
}

}  // namespace gpurun
