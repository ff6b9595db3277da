#include "runner/supervise/cluster.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/core/subnet.h"
#include "common/core/units.h"
#include "common/text/error_text.h"
#include "runner/devices/system_file.h"
#include "runner/launch/ssh.h"
#include "runner/lease/lessee.h"
#include "trainer/layers/layer_schema.h"
#include "trainer/pretrained/pretrained_model.h"

namespace gpurun {
namespace {

using Transport = HostAddress::Transport;

constexpr std::chrono::seconds kSshTimeout = kConnectTimeout + std::chrono::seconds(5);
// A busy controller takes its time over a step, and a node may still be in its prolog.
constexpr std::chrono::seconds kSrunTimeout{60};

void mark_reached(Host& host, std::string_view address) {
  for (NetworkInterface& interface : host.interfaces) {
    if (parse_address(address) == interface.address) interface.reached = true;
  }
}

/// Not every site has Slurm enforce the shares that it hands out.
void keep_to_share(Host& host, const HostAddress& address) {
  if (address.cpus && *address.cpus < host.cpu_quota.value_or(host.cpus())) {
    host.cpu_quota = *address.cpus;
    host.allocated = true;
  }
  host.available_bytes = std::min(host.available_bytes, address.memory.value_or(INT64_MAX));
}

std::string left_out(const std::string& host) { return host + " is left out: "; }

bool is_one_machine(const Cluster::Member& one, const AgentHello& its, const AgentHello& other) {
  return one.address.way != Transport::srun && its.host.name == other.host.name &&
         its.host.interfaces == other.host.interfaces;
}

}  // namespace

Cluster::Cluster(const Job& job, LinePrinter tell, HostList list)
    : job_(job),
      tell_(std::move(tell)),
      list_(std::move(list)),
      lessee_(new_lessee(job.resources)) {
  for (const HostAddress& address : list_.hosts) members_.emplace_back().address = address;
  connect({});
}

Cluster::~Cluster() {
  for (Member& member : members_) member.lease.clear();
  release_all_but({});
}

void Cluster::reconnect(const std::function<void()>& check) {
  first_ = false;
  for (Member& member : members_) {
    if (member.agent && member.agent->is_closed()) member.agent.reset();
  }
  release_all_but({});
  connect(check);
}

void Cluster::release_all_but(const std::vector<std::string>& names) {
  const auto goes = [&](const Member& one) {
    return one.lease.empty() && std::ranges::count(names, one.host.name) == 0;
  };
  for (Member& member : members_) {
    if (member.agent && goes(member)) member.agent->hang_up();
  }
  for (Member& member : members_) {
    if (goes(member)) member.agent.reset();
  }
}

std::unique_ptr<AgentLink> Cluster::start_agent(const HostAddress& host) const {
  if (host.way == Transport::local) return std::make_unique<AgentLink>(local_agent_command());
  return std::make_unique<AgentLink>(
      remote_agent_command(job_, list_, host),
      AgentLink::Remote{host.name, host.way == Transport::ssh ? kSshTimeout : kSrunTimeout});
}

void Cluster::connect(const std::function<void()>& check) {
  for_each_host([&](Member& member) {
    if (!member.agent) member.agent = start_agent(member.address);
    member.agent->while_waiting(check);
  });
  // This host alone is met when it is needed, so that its probe overlaps the preparation.
  if (members_.size() == 1 && !members_.front().is_remote()) return;
  for_each_host([&](Member& member) { await_hello(member); });
}

void Cluster::await_hello(Member& member) {
  const AgentHello& hello = member.agent->hello();
  for (Member& earlier : members_) {
    if (&earlier == &member) break;
    if (!is_one_machine(member, hello, earlier.agent->hello())) continue;
    throw Error(
        {.fault = Fault::invalid_job,
         .where = job_.experiment.places.of("resources.hosts"),
         .cause = fmt::format("{} and {} are one host", earlier.address.name, member.address.name),
         .remedy = "name each host once; resources.workers puts several workers on it"});
  }
  member.host = hello.host;
  member.site = hello.site;
  if (!member.address.name.empty()) member.host.name = member.address.name;
  keep_to_share(member.host, member.address);
}

void Cluster::for_each_host(const std::function<void(Member&)>& action) {
  for (auto next = members_.begin(); next != members_.end();) {
    const auto member = next++;
    try {
      action(*member);
    } catch (const Error& error) {
      if (!member->is_remote() || error.fault() == Fault::invalid_job) throw;
      Diagnosis failure = error.diagnoses().front();
      if (failure.where != member->address.name) failure.cause = with_place(failure);
      failure.where = member->address.name;
      if (first_ && failure.fault != Fault::peer_lost) throw Error(failure);
      drop(member, std::move(failure));
    }
  }
}

void Cluster::drop(std::list<Member>::iterator member, Diagnosis failure) {
  if (failure.remedy.empty()) {
    failure.remedy = member->address.way == Transport::ssh
                         ? ssh_remedy(member->address.name, failure.cause)
                         : "`scontrol show node " + member->address.name + "` gives its state";
  }
  if (member->agent) member->agent->close({});
  if (members_.size() == 1)
    refuse_fallbacks(list_.losses, failure.where, failure.cause, failure.remedy);
  if (first_ && job_.resources.device == ResourcesSpec::Device::gpu) {
    list_.losses.push_back(notice_of(failure));
    refuse_fallbacks(list_.losses, job_.experiment.places.of("resources.device"),
                     "resources.device is gpu, which allows no fewer hosts at the start",
                     "set it to auto, to train on what there is");
  }
  list_.losses.push_back({.cause = first_ ? "host_unreachable" : "host_lost",
                          .message = left_out(failure.where) + failure.cause,
                          .remedy = failure.remedy});
  // The plan gives the reason, but preparing the data may take long.
  if (first_) tell_(fmt::format("{} does not answer; going on without it.", failure.where));
  members_.erase(member);
}

void Cluster::lose(const Diagnosis& failure, bool for_good) {
  first_ = false;
  const auto member = std::ranges::find_if(
      members_, [&](const Member& one) { return one.host.name == failure.where; });
  ensure(member != members_.end(), "a lost host was a member");
  if ((std::exchange(member->was_lost, true) || for_good) && members_.size() > 1) {
    drop(member, failure);
  }
}

std::vector<HostAddress> Cluster::dropped() const {
  std::vector<HostAddress> hosts = list_.hosts;
  for (const Member& member : members_) {
    std::erase_if(hosts, [&](const HostAddress& host) { return host.name == member.address.name; });
  }
  return hosts;
}

void Cluster::readmit(const std::string& name, Hardware& hardware) {
  const auto place_of = [&](const std::string& host) {
    return std::ranges::find(list_.hosts, host, &HostAddress::name);
  };
  const auto later = std::ranges::find_if(
      members_, [&](const Member& one) { return place_of(one.address.name) > place_of(name); });
  members_.emplace(later)->address = *place_of(name);
  std::erase_if(hardware.losses,
                [&](const Notice& loss) { return loss.message.starts_with(left_out(name)); });
}

Lessee Cluster::lessee_on(const HostAddress& host) const {
  Lessee lessee = lessee_;
  if (host.way != Transport::local) lessee.pid = 0;
  return lessee;
}

void Cluster::share_leases_of(const std::string& job) {
  lessee_.run = lease_hash(job, ::getuid());
  lessee_.within.push_back(lessee_.run);
}

void Cluster::renew_leases() {
  for_each_host([&](Member& member) {
    const std::int64_t count = std::ssize(member.lease);
    if (count == 0) return;
    member.agent->send(AskForTurn{.lessee = lessee_on(member.address),
                                  .uuids = member.lease,
                                  .count = {count, count},
                                  .takes = true});
    if (member.agent->receive<Turn>("took its GPUs again").has_come) return;
    throw Error({.fault = Fault::missing_resource,
                 .where = member.address.name,
                 .cause = "gpurun's agent has ended, and another run has got its GPUs",
                 .remedy = "run the job again"});
  });
}

void Cluster::request_survey(SurveyRequest request) {
  surveying_ = true;
  tests_links_ = request.links;
  const bool is_first = !std::exchange(has_surveyed_, true);
  if (is_first) request.take = gpus_wanted(job_);
  for (Member& member : members_) {
    request.lessee = lessee_on(member.address);
    request.lessee.only_tests |= is_first && members_.size() > 1;
    member.agent->send(request);
  }
}

void Cluster::send_data(const TrainingSetup& setup) {
  if (std::ranges::none_of(members_, &Member::is_remote)) return;
  const Dataset& dataset = setup.dataset;
  ProvideData request{.experiment = write_experiment(job_.experiment),
                      .fingerprint = dataset.fingerprint,
                      .rules = static_cast<std::int64_t>(setup.rules)};
  if (const std::filesystem::path& weights = job_.experiment.model.weights; !weights.empty()) {
    request.weights = MappedFile(weights, Fault::invalid_data).text();
  }
  if (setup.pretrained)
    request.description = write_model_description(setup.pretrained->description());
  for (Member& member : members_) {
    if (!member.is_remote()) continue;
    request.store = member.data_ready.store.empty() ? dataset.store : member.data_ready.store;
    member.agent->send(request);
  }
  for_each_host([&](Member& member) {
    if (!member.is_remote()) return;
    member.data_ready = member.agent->data_ready(dataset.store, [&](const std::string& reason) {
      tell_(fmt::format("Sending the prepared data ({}) to {}, since there: {}",
                        format_bytes(std::ssize(dataset.mapping.bytes())), member.address.name,
                        reason));
    });
  });
}

void Cluster::update(Hardware& hardware) {
  std::vector<HostHardware> hosts;
  std::vector<std::string> clients;
  for_each_host([&](Member& member) {
    await_hello(member);
    HostHardware one{.host = member.host};
    for (const HostHardware& before : hardware.hosts) {
      if (before.host.name == member.host.name) one.survey = before.survey;
    }
    if (surveying_) {
      GpuSurvey before = std::exchange(one.survey, member.agent->survey());
      if (!tests_links_) one.survey.link_failures = std::move(before.link_failures);
    }
    const auto ends = split(member.agent->hello().ssh_connection, ' ');
    if (member.address.way == Transport::ssh && ends.size() == 4) {
      clients.emplace_back(ends[0]);
      mark_reached(one.host, ends[2]);
    }
    hosts.push_back(std::move(one));
  });
  surveying_ = false;
  for (HostHardware& one : hosts) {
    if (!clients.empty() && !member(one.host.name).is_remote()) mark_reached(one.host, clients[0]);
  }
  if (hardware.hosts.empty()) {
    hardware.names_hosts = list_.hosts.size() > 1 || list_.hosts.front().way == Transport::ssh;
    hardware.notices = list_.notices;
    hardware.srun = !job_.is_command() && hosts.size() > 1 && srun_can_launch(list_);
  }
  // The host that has gone may be why a network seemed to fail.
  if (hosts.size() < hardware.hosts.size()) hardware.failed_networks = 0;
  hardware.hosts = std::move(hosts);
  for (Member& member : members_) member.agent->while_waiting({});
  for (Notice& loss : std::exchange(list_.losses, {})) hardware.losses.push_back(std::move(loss));
}

Cluster::Member& Cluster::member(const std::string& name) {
  const auto found =
      std::ranges::find_if(members_, [&](const Member& one) { return one.host.name == name; });
  ensure(found != members_.end(), "a planned host is a member");
  return *found;
}

}  // namespace gpurun
