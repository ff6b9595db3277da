#include "runner/supervise/rejoiner.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "common/text/formatting.h"
#include "runner/lease/lessee.h"

namespace gpurun {
namespace {

constexpr int kLossesToStayOut = 3;
/// After so long at work, its earlier losses no longer count.
constexpr double kProvenSeconds = 3600;
/// The pause between tries doubles so often.
constexpr int kMostDoublings = 3;
constexpr double kScoutSeconds = 300;

}  // namespace

void Rejoiner::begin_attempt(const GpusOnHosts& gpus, SurveyRequest test) {
  test_ = std::move(test);
  test_.links = false;
  for (const HostAddress& host : cluster_.dropped()) {
    // Slurm takes a node that has failed out of the job for good.
    if (host.way == HostAddress::Transport::ssh) note_loss(host, "", host.name);
  }
  note_lost_gpus(gpus);
  gpus_ = gpus;
}

void Rejoiner::note_lost_gpus(const GpusOnHosts& gpus) {
  for (const auto& [host, survey] : hardware_.hosts) {
    const auto on_it = [&name = host.name](const auto& one) { return one.first == name; };
    // A spare GPU may have taken its place.
    if (std::ranges::count_if(gpus, on_it) >= std::ranges::count_if(gpus_, on_it)) continue;
    for (const auto& used : gpus_) {
      if (!on_it(used)) continue;
      const Gpu& gpu = used.second;
      const auto now = std::ranges::find(survey.gpus, gpu.uuid, &Gpu::uuid);
      const bool may_recover =
          now == survey.gpus.end() || (now->obstacle && !now->busy && !now->miscomputes &&
                                       now->obstacle->cause != "out_of_memory");
      if (!may_recover) continue;
      note_loss(cluster_.member(host.name).address, gpu.uuid,
                label_of(gpu) + (hardware_.names_hosts ? " on " + host.name : ""));
    }
  }
}

void Rejoiner::note_loss(const HostAddress& host, const std::string& uuid,
                         const std::string& label) {
  // A host that comes back brings all its GPUs.
  absentees_.remove_if([&](const Absentee& one) {
    return uuid.empty() && !one.uuid.empty() && one.host.name == host.name;
  });
  auto known = std::ranges::find_if(absentees_, [&](const Absentee& one) {
    return one.host.name == host.name && one.uuid == uuid;
  });
  if (known == absentees_.end()) {
    known = absentees_.insert(known, {.host = host, .uuid = uuid, .label = label});
  }
  if (known->state != Absentee::State::in) return;
  known->losses = known->since.seconds() > kProvenSeconds ? 1 : known->losses + 1;
  known->state = Absentee::State::out;
  known->failed_tries = 0;
  known->since = {};
}

void Rejoiner::tick() {
  if (!job_.recovery.rejoin || hardware_.device_limit.one_host) return;
  for (Absentee& one : absentees_) {
    if (one.state != Absentee::State::out || one.losses >= kLossesToStayOut) continue;
    const auto pause =
        *job_.recovery.rejoin * (1 << std::min(one.losses - 1 + one.failed_tries, kMostDoublings));
    if (!one.scout && std::chrono::duration<double>(one.since.seconds()) < pause) continue;
    std::optional<bool> sound = false;
    try {
      if (!one.scout) start_scout(one);
      sound = is_sound(one);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the try has failed.
    }
    if (!sound) continue;
    if (one.scout && one.host.way != HostAddress::Transport::local) one.scout->close({});
    one.scout.reset();
    one.since = {};
    ++one.failed_tries;
    if (*sound) one.state = Absentee::State::back;
  }
}

void Rejoiner::start_scout(Absentee& absentee) {
  absentee.since = {};
  absentee.scout = cluster_.start_agent(absentee.host);
  if (absentee.uuid.empty() && gpus_.empty()) return;
  SurveyRequest request = test_;
  if (is_gpu_uuid(absentee.uuid)) request.only = {absentee.uuid};
  request.take = {.most = absentee.uuid.empty() ? gpus_wanted(job_).most : GpuCount::kAll};
  request.lessee = cluster_.lessee_on(absentee.host);
  // It is of no use to stop the workers for a GPU that others are waiting for.
  request.lessee.ticket = microseconds_now();
  request.lessee.only_tests = true;
  absentee.scout->send(std::move(request));
}

std::optional<bool> Rejoiner::is_sound(Absentee& absentee) const {
  AgentLink& scout = *absentee.scout;
  const std::optional<Surveyed> answer = scout.poll<Surveyed>();
  if (scout.channel().ended() || absentee.since.seconds() > kScoutSeconds) return false;
  if (!scout.has_greeted()) return std::nullopt;
  static_cast<void>(scout.hello());  // It throws for another release.
  if (absentee.uuid.empty() && gpus_.empty()) return true;
  if (!answer) return std::nullopt;
  if (absentee.uuid.empty()) return is_worth_rejoining(answer->survey);
  for (const Gpu& gpu : answer->survey.gpus) {
    if (gpu.uuid != absentee.uuid) continue;
    if (!gpu.obstacle) return gpu.held;
    if (gpu.miscomputes) absentee.losses = kLossesToStayOut;
    // Each such try may leave a process that is stuck in the driver.
    if (gpu.obstacle->cause == "probe_timeout") ++absentee.losses;
  }
  return false;
}

std::string Rejoiner::news() const {
  std::vector<std::string> clauses;
  for (const Absentee& one : absentees_) {
    if (one.state != Absentee::State::back) continue;
    clauses.push_back(one.label + (one.uuid.empty() ? " answers again" : " passes its test again"));
  }
  return and_list(clauses);
}

Gpu* Rejoiner::gpu_of(const Absentee& absentee) const {
  for (auto& [host, survey] : hardware_.hosts) {
    if (hardware_.names_hosts && host.name != absentee.host.name) continue;
    const auto gpu = std::ranges::find(survey.gpus, absentee.uuid, &Gpu::uuid);
    if (gpu != survey.gpus.end()) return &*gpu;
  }
  return nullptr;
}

std::set<std::string> Rejoiner::readmit() {
  std::set<std::string> hosts;
  for (Absentee& one : absentees_) {
    one.scout.reset();
    if (one.state != Absentee::State::back) continue;
    hosts.insert(hardware_.names_hosts ? one.host.name : hardware_.hosts.front().host.name);
    if (one.uuid.empty()) cluster_.readmit(one.host.name, hardware_);
    if (Gpu* gpu = gpu_of(one)) one.obstacle = std::exchange(gpu->obstacle, std::nullopt);
  }
  return hosts;
}

bool Rejoiner::is_worth_rejoining(const GpuSurvey& host) const {
  const bool insists = job_.resources.device == ResourcesSpec::Device::gpu;
  const auto is_ours = [](const Gpu& gpu) { return gpu.held && gpu.usable(); };
  return gpus_.empty() ||
         std::ranges::count_if(host.gpus, is_ours) >= (insists ? gpus_wanted(job_).least : 1);
}

bool Rejoiner::has_its_gpus(const Absentee& absentee) const {
  if (!absentee.uuid.empty()) return gpu_of(absentee) != nullptr && gpu_of(absentee)->held;
  for (const auto& [host, survey] : hardware_.hosts) {
    if (host.name == absentee.host.name) return is_worth_rejoining(survey);
  }
  return false;
}

std::string Rejoiner::confirm() {
  for (Absentee& one : absentees_) {
    if (one.state != Absentee::State::back || has_its_gpus(one)) continue;
    one.state = Absentee::State::out;
    ++one.losses;
    if (Gpu* gpu = gpu_of(one); gpu != nullptr && one.obstacle) {
      gpu->obstacle = one.obstacle;
      gpu->busy = false;
    }
    const bool is_dropped =
        std::ranges::count(cluster_.dropped(), one.host.name, &HostAddress::name) > 0;
    if (!one.uuid.empty() || is_dropped) continue;
    cluster_.lose({.fault = Fault::peer_lost,
                   .where = one.host.name,
                   .cause = "it answers again, but its GPUs are taken",
                   .remedy = "`gpurun status --gpus` there shows who has them"},
                  true);
    cluster_.update(hardware_);
  }
  const std::string rest = news();
  for (Absentee& one : absentees_) {
    if (one.state != Absentee::State::back) continue;
    one.state = Absentee::State::in;
    one.since = {};
  }
  return rest;
}

}  // namespace gpurun
