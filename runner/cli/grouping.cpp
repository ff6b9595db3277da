#include "runner/cli/grouping.h"

#include <csignal>
#include <utility>

#include "runner/cli/preparation.h"
#include "runner/launch/trainer_command.h"

namespace gpurun {
namespace {

void throw_if_stopped(const SignalQueue& signals) {
  for (const int signal : signals.take()) {
    if (signal != SIGTSTP) throw Stopped{signal};  // NOLINT(bugprone-std-exception-baseclass)
    SignalQueue::raise_with_default_action(signal);
  }
}

}  // namespace

Attempt make_attempt(const Job& job, const Blueprint& blueprint, const Plan& plan,
                     Cluster& cluster) {
  LaunchSetting setting{.env = variables_of(job), .srun = cluster.srun()};
  std::vector<std::string> names;
  for (const PlannedHost& host : plan.hosts) {
    names.push_back(host.name);
    setting.sites.push_back(cluster.member(host.name).site);
  }
  cluster.release_all_but(names);
  std::vector<HostLaunch> launches = launch_commands(plan, setting);
  Attempt attempt{.launcher = plan.srun ? "srun" : "mpirun",
                  .assignment = make_assignment(job, blueprint, plan),
                  .recovery = job.recovery};
  for (const PlannedHost& host : plan.hosts) {
    Cluster::Member& member = cluster.member(host.name);
    Post post{.host = host,
              .agent = member.agent.get(),
              .launch = std::move(launches[attempt.posts.size()]),
              .sampling = {.environment = setting.env},
              .may_leave = member.address.way == HostAddress::Way::ssh && cluster.size() > 1};
    if (member.is_remote()) post.remote = member.supplied;
    for (const Gpu& gpu : plan.gpus(host.name)) post.sampling.uuids.push_back(gpu.uuid);
    attempt.posts.push_back(std::move(post));
  }
  return attempt;
}

void regroup(const Job& job, const Blueprint& blueprint, const SignalQueue& signals,
             Cluster& cluster, Offer& offer, bool test_gpus) {
  cluster.reconnect([&signals] { throw_if_stopped(signals); });
  if (test_gpus) request_survey_again(job, blueprint, cluster);
  cluster.supply(blueprint);
  cluster.update(offer);
}

}  // namespace gpurun
