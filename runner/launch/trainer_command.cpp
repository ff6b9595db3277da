#include "runner/launch/trainer_command.h"

#include "runner/launch/nccl_settings.h"
#include "trainer/core/error.h"
#include "trainer/protocol/launched_rank.h"
#include "trainer/protocol/unix_socket.h"

namespace gpurun {
namespace {

Variable tuning(std::string name, std::string value) {
  return {.name = std::move(name), .value = std::move(value), .yields = true};
}

std::vector<Variable> mpi_variables(const Plan& plan, const Mpirun& mpirun, const Site& site) {
  const std::string scratch = site.scratch.string();
  std::vector<Variable> variables = {
      {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
      {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
      // A killed mpirun leaves its files behind, so they go where the agent removes them.
      {"TMPDIR", scratch},
      {"OMPI_MCA_btl_vader_backing_directory", scratch},
      {"OMPI_MCA_btl_sm_backing_directory", scratch},
      // Naming the transport saves a search for networks, which triples the time to start.
      // Open MPI 5 takes "vader" as another name for "sm".
      tuning("OMPI_MCA_pml", "ob1"),
      tuning("OMPI_MCA_btl", "self,vader"),
      tuning("HWLOC_PLUGINS_PATH", "/nonexistent"),
      // Containers forbid the call that copies between processes.
      tuning("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
      // OpenMP would bind the threads of every worker to the same cores.
      {"OMP_PROC_BIND", "false"},
      // Yielding costs nothing on a free core, and on a shared one spinning is many times slower.
      tuning("OMPI_MCA_mpi_yield_when_idle", "1"),
  };
  if (plan.oversubscribed) variables.push_back(tuning("OMP_WAIT_POLICY", "passive"));
  if (mpirun.uses_orte) {
    variables.push_back({"OMPI_MCA_orte_tmpdir_base", scratch});
    // One host needs neither ssh nor a port that others can reach.
    variables.push_back({"OMPI_MCA_plm", "isolated"});
    variables.push_back({"OMPI_MCA_oob_tcp_if_include", "lo"});
    // Stopping has its own channel, so mpirun's pause before it kills is only a delay.
    variables.push_back({"OMPI_MCA_odls_base_sigkill_timeout", "0"});
  }
  return variables;
}

std::vector<Variable> gpu_variables(const Plan& plan) {
  std::vector<Variable> variables;
  const std::vector<Gpu> gpus = plan.gpus();
  // Every rank sees all of the job's GPUs, since NCCL needs its peers, and none of the others,
  // which may be faulty. The oldest drivers know no UUIDs.
  if (!gpus.empty() && std::ssize(gpus) < plan.visible_gpus && gpus[0].uuid.starts_with("GPU-")) {
    std::string list;
    for (const Gpu& gpu : gpus) list += (list.empty() ? "" : ",") + gpu.uuid;
    variables.push_back({"CUDA_VISIBLE_DEVICES", list});
  }
  if (!plan.uses_nccl()) return variables;
  for (Variable& variable : nccl_settings(plan.rung)) variables.push_back(std::move(variable));
  return variables;
}

/// mpirun's words for the ranks.
std::vector<std::string> rank_words(const Plan& plan, const Site& site) {
  const std::size_t ranks = plan.workers.size();
  const std::string keeper = site.gpurun.string();
  if (!plan.uses_nccl() || plan.gpus().size() == ranks) {
    return {"-n", std::to_string(ranks), keeper, "agent", "--keep-rank"};
  }
  // NCCL refuses two ranks on one GPU, unless it takes them for different hosts.
  std::vector<std::string> words;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    if (rank > 0) words.emplace_back(":");
    words.insert(words.end(), {"-n", "1", "-x", "NCCL_HOSTID=rank" + std::to_string(rank), keeper,
                               "agent", "--keep-rank"});
  }
  return words;
}

}  // namespace

Command trainer_command(const Plan& plan, const Host& host, const Site& site,
                        const std::map<std::string, std::string>& env) {
  Command command;
  std::vector<Variable>& variables = command.environment;
  for (const auto& [name, value] : env) variables.push_back({name, value});
  variables.push_back({kAgentSocketVariable, site.socket().string()});
  variables.push_back({"OMP_NUM_THREADS", std::to_string(plan.workers.front().role.threads)});
  for (Variable& variable : gpu_variables(plan)) variables.push_back(std::move(variable));

  if (plan.workers.size() == 1) {
    // A rank inherited from a launcher around gpurun itself is not this worker's.
    variables.push_back({kRankVariable, "0"});
    command.words = {site.trainer().string()};
    command.rank = 0;
    return command;
  }
  ensure(host.mpirun.has_value(), "a plan with several workers has an mpirun");
  const Mpirun mpirun = host.mpirun.value_or(Mpirun{});
  for (Variable& variable : mpi_variables(plan, mpirun, site)) {
    variables.push_back(std::move(variable));
  }
  // mpirun's own binding gives a rank one core, whatever the affinity mask says.
  command.words = {mpirun.path.string(), "--oversubscribe", "--bind-to", "none"};
  for (std::string& word : rank_words(plan, site)) command.words.push_back(std::move(word));
  return command;
}

}  // namespace gpurun
