#include "runner/supervise/gpu_reservation.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "common/core/units.h"
#include "common/text/formatting.h"
#include "runner/lease/lessee.h"

namespace gpurun {
namespace {

constexpr std::chrono::milliseconds kTurnPollInterval{100};
/// For a GPU that is about to open.
constexpr double kPatienceSeconds = 20;
/// A GPU that a program has filled is tested again when so much of it has become free,
constexpr std::int64_t kFreedBytes = std::int64_t{64} << 20;
/// or else after so many seconds, with NVML and without.
constexpr double kRetestSeconds = 300;
constexpr double kBlindRetestSeconds = 10;

bool holds_a_usable_gpu(const HostHardware& one) {
  return std::ranges::any_of(one.survey.gpus,
                             [](const Gpu& gpu) { return gpu.held && gpu.usable(); });
}

/// "GPUs 0 and 1 are held by ada (process 4242); GPU 2 (NAME) is full, ..."
std::string describe_competitors(const GpuSurvey& survey) {
  std::vector<std::string> clauses;
  std::vector<std::string> told;
  for (const Gpu& gpu : survey.gpus) {
    if (gpu.busy && gpu.obstacle) clauses.push_back(gpu.obstacle->message);
    if (!gpu.usable() || gpu.tenants.empty() || std::ranges::count(told, gpu.tenants) > 0) continue;
    told.push_back(gpu.tenants);
    std::vector<std::string> indices;
    for (const Gpu& other : survey.gpus) {
      if (other.usable() && other.tenants == gpu.tenants)
        indices.push_back(std::to_string(other.index));
    }
    clauses.push_back(indices.size() == 1
                          ? fmt::format("GPU {} is {}", gpu.index, gpu.tenants)
                          : fmt::format("GPUs {} are {}", and_list(indices), gpu.tenants));
  }
  return clauses.empty() ? "another run is taking them" : joined(clauses, "; ");
}

}  // namespace

GpuReservation::GpuReservation(const Job& job, Cluster& cluster, Hardware& hardware, Hooks hooks)
    : job_(job), cluster_(cluster), hardware_(hardware), hooks_(std::move(hooks)) {}

/// Within a Slurm job nothing better will come, and the time is paid for.
bool GpuReservation::waits_for_programs() const { return !has_given_up_ && !is_in_slurm_job(); }

bool GpuReservation::try_to_take(std::set<std::string> optional_hosts) {
  optional_hosts_ = std::move(optional_hosts);
  began_ = {};
  findings_.clear();
  judged_.reset();
  has_given_up_ = false;
  for (HostHardware& one : hardware_.hosts) {
    for (Gpu& gpu : one.survey.gpus) {
      if (!gpu.held) gpu.assume_idle();
    }
  }
  return advance(most_.empty());
}

void GpuReservation::wait(const std::function<void()>& on_poll) {
  do {
    on_poll();
    std::this_thread::sleep_for(kTurnPollInterval);
    watch_filled_gpus();
  } while (!advance(false));
}

bool GpuReservation::advance(bool sleeps) {
  while (true) {
    if (!judged_) judge();
    const Answer answer = take_everywhere();
    if (answer == Answer::soon) {
      if (!sleeps) return false;
      std::this_thread::sleep_for(kTurnPollInterval);
    } else if (answer == Answer::wait) {
      const auto limit = job_.resources.wait;
      if (!limit || std::chrono::duration<double>(began_.seconds()) < *limit) return false;
      give_up();
    } else if (has_untested_) {
      hooks_.survey();
      cluster_.update(hardware_);
      judged_.reset();
    } else {
      confine();
      return true;
    }
  }
}

GpuReservation::Answer GpuReservation::take_everywhere() {
  if (cluster_.size() == 1) return ask_hosts(true);
  // While some host is not ready, the others' GPUs are not even taken for a moment.
  if (std::ranges::none_of(judged_->hosts, holds_a_usable_gpu)) {
    if (const Answer answer = ask_hosts(false); answer != Answer::yes) return answer;
  }
  const Answer answer = ask_hosts(true);
  if (answer == Answer::wait) ask_hosts(false);  // It gives back what some hosts have granted.
  return answer;
}

void GpuReservation::judge() {
  for (auto& [host, survey] : hardware_.hosts) {
    for (Gpu& gpu : survey.gpus) {
      const auto found = findings_.find({host.name, gpu.uuid});
      if (found == findings_.end() || gpu.held) continue;
      gpu = found->second.gpu;
      gpu.held = false;
    }
  }
  judged_ = hardware_;
  hooks_.judge(*judged_);
  for (auto& [host, survey] : judged_->hosts) {
    const std::vector<Gpu>& tested = hardware_.survey_of(host.name).gpus;
    for (std::size_t i = 0; i < tested.size(); ++i) {
      Gpu& gpu = survey.gpus[i];
      const bool is_tight = gpu.busy && !tested[i].busy;
      if (is_tight && !waits_for_programs()) {
        gpu.busy = false;
        gpu.obstacle.reset();
      }
      if (!gpu.usable()) findings_.try_emplace({host.name, gpu.uuid}, Finding{gpu, is_tight});
    }
  }
}

AskForTurn GpuReservation::question_for(const HostHardware& host) const {
  const std::vector<std::string>& listed = job_.resources.gpus.listed;
  const auto place_in_list = [&](const Gpu& gpu) {
    return std::ranges::find_if(
        listed, [&](const std::string& entry) { return names_gpu(entry, gpu.index, gpu.uuid); });
  };
  std::vector<Gpu> gpus = host.survey.gpus;
  std::ranges::stable_sort(gpus, {}, [&](const Gpu& gpu) {
    return std::pair(place_in_list(gpu), -(gpu.free_bytes >> 30));
  });
  AskForTurn question{.count = gpus_wanted(job_),
                      .is_patient = began_.seconds() < kPatienceSeconds};
  for (const Gpu& gpu : gpus) {
    if (!listed.empty() && place_in_list(gpu) == listed.end()) continue;
    if (gpu.usable()) question.uuids.push_back(gpu.uuid);
    if (gpu.busy && waits_for_programs()) question.filled.push_back(gpu.uuid);
  }

  auto& [least, most] = question.count;
  if (const auto had = most_.find(host.host.name); had != most_.end()) most = had->second;
  least = std::min({least, most, std::ssize(question.uuids) + std::ssize(question.filled)});
  // A run that is under way goes on with the GPUs that it has left, if the job allows that.
  const bool goes_on = !most_.empty() && job_.resources.device != ResourcesSpec::Device::gpu &&
                       std::ranges::any_of(judged_->hosts, holds_a_usable_gpu);
  if (goes_on || has_given_up_ || optional_hosts_.contains(host.host.name)) least = 0;
  return question;
}

GpuReservation::Answer GpuReservation::ask_hosts(bool takes) {
  std::map<std::string, AskForTurn> questions;
  bool yields = false;
  for (const HostHardware& one : judged_->hosts) {
    const AskForTurn& question = questions[one.host.name] = question_for(one);
    yields = yields || std::ssize(question.uuids) < question.count.least;
  }
  cluster_.for_each_host([&](Cluster::Member& member) {
    AskForTurn& question = questions.at(member.host.name);
    question.lessee = cluster_.lessee_on(member.address);
    question.takes = takes;
    question.yields = yields;
    member.agent->send(question);
  });

  std::vector<std::string> lacks;
  Answer answer = Answer::yes;
  has_untested_ = false;
  cluster_.for_each_host([&](Cluster::Member& member) {
    const std::string& name = member.host.name;
    const AskForTurn& question = questions.at(name);
    const auto turn = member.agent->receive<Turn>("looked for free GPUs");
    member.lease = turn.held;
    for (Hardware* view : {&hardware_, &*judged_}) {
      for (Gpu& gpu : view->survey_of(name).gpus) {
        const bool held = std::ranges::count(turn.held, gpu.uuid) > 0;
        has_untested_ = has_untested_ || (held && !gpu.held);
        gpu.held = gpu.held && held;
        const auto asked = std::ranges::find(question.uuids, gpu.uuid);
        if (asked == question.uuids.end()) continue;
        gpu.tenants = turn.tenants.at(static_cast<std::size_t>(asked - question.uuids.begin()));
      }
    }
    if (turn.has_come) return;
    answer = std::min(answer, turn.is_near ? Answer::soon : Answer::wait);
    lacks.push_back(fmt::format("{}{}: {}", pluralize(question.count.least, "GPU"),
                                hardware_.names_hosts ? " on " + name : "",
                                describe_competitors(judged_->survey_of(name))));
  });
  if (cluster_.size() < hardware_.hosts.size()) {
    cluster_.update(hardware_);
    judge();
  }
  if (!lacks.empty()) waiting_for_ = joined(lacks, "; and for ");
  return answer;
}

/// A test takes memory from the program that is waited for, so NVML is asked first.
void GpuReservation::watch_filled_gpus() {
  cluster_.for_each_host([&](Cluster::Member& member) {
    const std::string& name = member.host.name;
    const Sampled latest = member.agent->poll<Sampled>().value_or(Sampled{});
    SampleRequest request;
    for (Gpu& gpu : hardware_.survey_of(name).gpus) {
      const auto found = findings_.find({name, gpu.uuid});
      if (found == findings_.end() || !found->second.gpu.busy) continue;
      const std::optional<std::int64_t> before = found->second.gpu.used_bytes;
      const auto now = std::ranges::find(latest.samples, gpu.uuid, &GpuSample::uuid);
      const bool has_room = before && now != latest.samples.end() &&
                            now->used_bytes.value_or(*before) + kFreedBytes < *before;
      if (!has_room &&
          found->second.age.seconds() < (before ? kRetestSeconds : kBlindRetestSeconds)) {
        request.uuids.push_back(gpu.uuid);
        continue;
      }
      gpu = found->second.gpu;
      gpu.held = false;
      gpu.assume_idle();
      findings_.erase(found);
      judged_.reset();
    }
    if (std::exchange(watched_[name], request.uuids) != request.uuids) member.agent->send(request);
  });
  if (cluster_.size() == hardware_.hosts.size()) return;
  cluster_.update(hardware_);
  judged_.reset();
}

void GpuReservation::give_up() {
  has_given_up_ = true;
  judged_.reset();
  for (auto& [host, survey] : hardware_.hosts) {
    for (Gpu& gpu : survey.gpus) {
      const auto found = findings_.find({host.name, gpu.uuid});
      if (found == findings_.end() || !found->second.is_usable_if_need_be) continue;
      findings_.erase(found);
      gpu.busy = false;
      gpu.obstacle.reset();
    }
  }
}

void GpuReservation::confine() {
  for (auto& [host, survey] : hardware_.hosts) {
    const std::vector<Gpu>& judged = judged_->survey_of(host.name).gpus;
    const bool has_all = std::ranges::count_if(survey.gpus, &Gpu::held) >= gpus_wanted(job_).most;
    for (std::size_t i = 0; i < judged.size(); ++i) {
      Gpu& gpu = survey.gpus[i];
      if (gpu.held) continue;
      gpu.obstacle = judged[i].obstacle;
      gpu.busy = judged[i].busy;
      if (gpu.obstacle) continue;
      gpu.spare = has_all;
      if (has_all) continue;
      if (gpu.tenants.empty()) gpu.tenants = "not among those that were free when the run began";
      gpu.obstacle = describe_leased(gpu);
      gpu.busy = true;
    }
    if (!std::exchange(watched_[host.name], {}).empty()) {
      cluster_.member(host.name).agent->send(SampleRequest{});
    }
  }
}

void GpuReservation::keep(const GpusOnHosts& planned) {
  for (auto& [host, survey] : hardware_.hosts) {
    KeepGpus kept;
    for (const auto& [its_host, gpu] : planned) {
      if (its_host == host.name) kept.uuids.push_back(gpu.uuid);
    }
    for (Gpu& gpu : survey.gpus) gpu.held = std::ranges::count(kept.uuids, gpu.uuid) > 0;
    most_[host.name] = std::max(most_[host.name], std::ssize(kept.uuids));
    Cluster::Member& member = cluster_.member(host.name);
    member.lease = kept.uuids;
    member.agent->send(std::move(kept));
  }
}

}  // namespace gpurun
