#include "runner/agent/nccl_tester.h"

#include <algorithm>
#include <array>
#include <utility>

#include "runner/devices/mig.h"
#include "runner/launch/nccl_settings.h"

namespace gpurun {
namespace {

struct NcclMode {
  const char* name;
  const char* setting;
  AllReduceMode all_reduce;
};

constexpr std::array kNcclModes = {
    NcclMode{"NCCL", "", AllReduceMode::nccl},
    NcclMode{"NCCL without peer-to-peer copies", "NCCL_P2P_DISABLE=1",
             AllReduceMode::no_peer_to_peer},
    NcclMode{"NCCL without peer-to-peer copies or shared memory",
             "NCCL_P2P_DISABLE=1 NCCL_SHM_DISABLE=1", AllReduceMode::no_shared_memory}};

}  // namespace

NcclTester::NcclTester(const GpuSurvey& survey, std::vector<EnvVariable> environment)
    : nccl_(survey.nccl.path), probes_(std::move(environment)) {
  for (const Gpu& gpu : survey.gpus) {
    const auto is_sibling = [&](const Gpu& other) { return are_siblings(gpu, other); };
    if (gpu.held && gpu.usable() && std::ranges::none_of(gpus_, is_sibling)) gpus_.push_back(gpu);
  }
  if (gpus_.size() > 1 && !nccl_.empty()) begin_sum();
}

void NcclTester::begin_sum() {
  const NcclMode& way = kNcclModes.at(tests_.size());
  tests_.push_back({.way = way.name, .setting = way.setting});
  shares_.clear();
  passed_ = 0;
  for (const Gpu& gpu : gpus_) {
    const probe::TestAllReduce request{gpu.uuid, nccl_, static_cast<int>(ranks_.size()),
                                       static_cast<int>(gpus_.size())};
    ranks_.push_back(&probes_.start(encode(request), nccl_settings(way.all_reduce)));
  }
}

void NcclTester::hear(std::size_t rank) {
  for (Frame& frame : ranks_[rank]->answers()) {
    if (frame.holds<probe::TestPassed>()) ++passed_;
    if (frame.holds<probe::CollectivePart>()) shares_[rank] = std::move(frame);
  }
  std::optional<std::string>& first = tests_.back().failure;
  if (const std::optional<ProbeFailure>& failure = ranks_[rank]->failure(); failure && !first) {
    first = "on " + label_of(gpus_[rank]) + ", " + failure->cause;
  }
}

bool NcclTester::advance() {
  if (ranks_.empty()) return true;
  for (std::size_t rank = 0; rank < ranks_.size(); ++rank) hear(rank);
  if (shares_.size() == ranks_.size()) {
    for (ProbeProcess* process : ranks_) {
      for (const auto& [rank, share] : shares_) process->send(share);
    }
    shares_.clear();
  }
  std::optional<std::string>& failure = tests_.back().failure;
  if (failure || passed_ == ranks_.size()) probes_.stop();
  if (!std::ranges::all_of(ranks_, &ProbeProcess::over)) return false;

  if (!failure && passed_ < ranks_.size()) failure = "the test ended without an answer";
  ranks_.clear();
  if (failure && tests_.size() < kNcclModes.size()) begin_sum();
  return ranks_.empty();
}

}  // namespace gpurun
