#include "runner/workload/grouping.h"

#include <csignal>
#include <utility>

#include "runner/launch/trainer_command.h"
#include "runner/workload/preparation.h"

namespace gpurun {

void throw_if_stopped(const SignalQueue& signals, const std::function<bool(int)>& stops_nothing) {
  for (const int signal : signals.take()) {
    if (signal == SIGTSTP) {
      SignalQueue::raise_with_default_action(signal);
    } else if (!stops_nothing || !stops_nothing(signal)) {
      throw Stopped{signal};  // NOLINT(bugprone-std-exception-baseclass)
    }
  }
}

std::vector<Post> make_posts(const Job& job, const Plan& plan, Cluster& cluster) {
  std::vector<std::string> names;
  std::vector<Post> posts;
  for (const PlannedHost& host : plan.hosts) {
    names.push_back(host.name);
    Cluster::Member& member = cluster.member(host.name);
    Post post{.host = host,
              .agent = member.agent.get(),
              .sampling = {.environment = variables_of(job)},
              .may_leave = member.address.way == HostAddress::Way::ssh && cluster.size() > 1};
    if (member.is_remote()) post.remote = member.supplied;
    for (const Gpu& gpu : plan.gpus(host.name)) post.sampling.uuids.push_back(gpu.uuid);
    posts.push_back(std::move(post));
  }
  cluster.release_all_but(names);
  return posts;
}

Attempt make_attempt(const Job& job, const TrainingSetup& setup, const Plan& plan,
                     Cluster& cluster) {
  Attempt attempt{.posts = make_posts(job, plan, cluster),
                  .launcher = launcher_of(plan),
                  .assignment = make_assignment(job, setup, plan),
                  .recovery = job.recovery};
  LaunchSetting setting{.env = variables_of(job), .srun = cluster.srun()};
  for (const PlannedHost& host : plan.hosts)
    setting.sites.push_back(cluster.member(host.name).site);
  std::vector<HostLaunch> launches = launch_commands(plan, setting);
  for (std::size_t i = 0; i < launches.size(); ++i)
    attempt.posts[i].launch = std::move(launches[i]);
  return attempt;
}

void regroup(const Job& job, const TrainingSetup& setup, const SignalQueue& signals,
             Cluster& cluster, Hardware& hardware, bool test_gpus) {
  cluster.reconnect([&signals] { throw_if_stopped(signals); });
  if (test_gpus) request_survey_again(job, setup, cluster);
  cluster.supply(setup);
  cluster.update(hardware);
}

}  // namespace gpurun
