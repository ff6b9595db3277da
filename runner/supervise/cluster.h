#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runner/launch/host_list.h"
#include "runner/plan/hardware.h"
#include "runner/supervise/agent_link.h"
#include "trainer/model/training_setup.h"

namespace gpurun {

/// The hosts of a job that have not been lost, and the agent on each. Another host that fails in
/// any of these calls is dropped, unless it is the last. Before `reconnect` is first called, a host
/// that answers but does not fit, by its version or its data, is an error.
class Cluster {
 public:
  struct Member {
    HostAddress address;
    std::unique_ptr<AgentLink> agent;  ///< None once it is released.
    Host host;                         ///< Under the address's name, and within Slurm's share.
    HostPaths site;
    DataReady data_ready;  ///< Empty on this host.
    bool was_lost = false;
    /// The GPUs that its agent last said it holds. With any, the agent is kept between attempts.
    std::vector<std::string> lease;

    [[nodiscard]] bool is_remote() const { return address.way != HostAddress::Transport::local; }
  };
  /// Takes a line for the user, who is waiting.
  using LinePrinter = std::function<void(const std::string&)>;

  /// Starts the agents, and waits for those of other hosts. `job` must outlive this.
  Cluster(const Job& job, LinePrinter tell) : Cluster(job, std::move(tell), list_hosts_of(job)) {}
  Cluster(const Job& job, LinePrinter tell, HostList list);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  /// The same with agents that are new or have started over, whose waits up to the next `update`
  /// call `check` as in `AgentLink::while_waiting`.
  void reconnect(const std::function<void()>& check);
  /// After that, for a caller that goes on with its plan: has each new agent lease what the old one
  /// held. Throws if another run has been quicker.
  void renew_leases();
  /// With the first, each host tests the GPUs that the job wants, if they are free. A lone host
  /// also keeps them.
  void request_survey(SurveyRequest request);
  /// Sees to it that each host has the setup's data and starting weights.
  void send_data(const TrainingSetup& setup);
  /// Updates `hardware.hosts`, and adds the losses since the last call. A survey that
  /// was requested replaces the one in `hardware`.
  void update(Hardware& hardware);
  /// A host has failed during an attempt. It gets a second chance, unless `for_good`.
  void lose(const Diagnosis& failure, bool for_good);

  /// One of `dropped` is a member again, from the next `reconnect` on.
  void readmit(const std::string& name, Hardware& hardware);
  /// A host for which it throws is dropped.
  void for_each_host(const std::function<void(Member&)>& action);

  /// Who the run is to a host's queues.
  [[nodiscard]] Lessee lessee_on(const HostAddress& host) const;
  /// Nothing will be run on the GPUs for long.
  void only_test() { lessee_.only_tests = true; }
  /// Processes that give the same `job` share the GPUs that any of them holds.
  void share_leases_of(const std::string& job);
  /// An agent of its own, for a host that need not be a member.
  [[nodiscard]] std::unique_ptr<AgentLink> start_agent(const HostAddress& host) const;
  [[nodiscard]] std::vector<HostAddress> dropped() const;
  /// Whether a survey has been requested that `update` has not yet taken.
  [[nodiscard]] bool is_surveying() const { return surveying_; }
  [[nodiscard]] std::size_t size() const { return members_.size(); }
  [[nodiscard]] Member& member(const std::string& name);
  [[nodiscard]] const std::string& srun() const { return list_.srun; }
  /// Ends the agents of the hosts that are not named, unless they hold a lease.
  void release_all_but(const std::vector<std::string>& names);

 private:
  void connect(const std::function<void()>& check);
  void await_hello(Member& member);
  void drop(std::list<Member>::iterator member, Diagnosis failure);

  const Job& job_;
  LinePrinter tell_;
  HostList list_;
  std::list<Member> members_;
  Lessee lessee_;
  bool first_ = true;
  bool has_surveyed_ = false;
  bool tests_links_ = false;
  bool surveying_ = false;
};

}  // namespace gpurun
