#include "runner/workload/attempt_setup.h"

#include <utility>

#include "runner/launch/trainer_launch.h"
#include "runner/workload/survey.h"

namespace gpurun {

std::vector<AttemptHost> attempt_hosts(const Job& job, const Plan& plan, Cluster& cluster) {
  std::vector<std::string> names;
  std::vector<AttemptHost> hosts;
  for (const PlannedHost& host : plan.hosts) {
    names.push_back(host.name);
    Cluster::Member& member = cluster.member(host.name);
    AttemptHost part{
        .plan = host,
        .agent = member.agent.get(),
        .sampling = {.environment = forwarded_variables(job)},
        .may_leave = member.address.way == HostAddress::Transport::ssh && cluster.size() > 1,
        .has_lease = !member.lease.empty()};
    if (member.is_remote()) part.remote = member.data_ready;
    for (const Gpu& gpu : plan.gpus(host.name)) part.sampling.uuids.push_back(gpu.uuid);
    hosts.push_back(std::move(part));
  }
  cluster.release_all_but(names);
  return hosts;
}

TrainerAttempt trainer_attempt(const Job& job, const TrainingSetup& setup, const Plan& plan,
                               Cluster& cluster) {
  TrainerAttempt attempt{.hosts = attempt_hosts(job, plan, cluster),
                         .launcher = launcher_of(plan),
                         .assignment = make_assignment(job, setup, plan),
                         .recovery = job.recovery,
                         .setup = &setup};
  LaunchSetting setting{.env = forwarded_variables(job), .srun = cluster.srun()};
  for (const PlannedHost& host : plan.hosts)
    setting.sites.push_back(cluster.member(host.name).site);
  attempt.launches = launch_commands(plan, setting);
  return attempt;
}

}  // namespace gpurun
