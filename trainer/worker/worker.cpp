#include "trainer/worker/worker.h"

#include <fmt/core.h>
#include <sched.h>

#include <cstdlib>
#include <memory>
#include <new>
#include <thread>
#include <utility>

#include "common/core/version.h"
#include "common/protocol/agent_socket.h"
#include "trainer/backend/cpu/cpu_backend.h"
#include "trainer/backend/cuda/cuda_backend.h"
#include "trainer/comm/local.h"
#include "trainer/data/store/cache.h"
#include "trainer/layers/layer_schema.h"
#include "trainer/worker/log.h"
#include "trainer/worker/supervisor_link.h"

namespace gpurun {
namespace {

constexpr std::chrono::milliseconds kEndless = std::chrono::days(365);

/// Threads that start later inherit the binding, and their memory comes from the same node.
void bind_to(const std::vector<int>& cpus) {
  if (cpus.empty()) return;
  cpu_set_t set{};
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  if (::sched_setaffinity(0, sizeof(set), &set) != 0) log_info("cannot bind to a NUMA node");
}

std::shared_ptr<Communicator> join_group(std::size_t workers, int rank) {
  if (workers == 1) return make_single_communicator();
  if (const char* memory = std::getenv(kSharedMemoryVariable)) {
    return make_local_communicator(Descriptor(std::stoi(memory)), rank, static_cast<int>(workers));
  }
  std::shared_ptr<Communicator> communicator = make_mpi_communicator();
  if (std::cmp_not_equal(communicator->size(), workers) || communicator->rank() != rank) {
    throw Error(
        {.fault = Fault::missing_resource,
         .cause = fmt::format("MPI made a group of {}, not {}", communicator->size(), workers),
         .remedy = "put the mpirun of the Open MPI that gpurun was built with first in PATH"});
  }
  return communicator;
}

/// Empty if this user has none.
std::filesystem::path cache_folder() {
  try {
    return user_cache();
  } catch (const Error& error) {
    log_info(fmt::format("timed algorithms are not kept for later runs: {}", error.what()));
    return {};
  }
}

Experiment experiment_of(const Assignment& assignment) {
  Experiment experiment = read_experiment(assignment.experiment, assignment.places.file);
  experiment.places = assignment.places;
  experiment.model.description = assignment.description;
  if (!assignment.starting_weights.empty()) experiment.model.weights = assignment.starting_weights;
  return experiment;
}

CudaOptions cuda_options(const Assignment& assignment, const TrainSpec& train, const GpuRole& gpu,
                         SupervisorLink& link) {
  return {.uuid = gpu.uuid,
          .cublas = gpu.cublas,
          .cudnn = gpu.cudnn,
          .nccl = gpu.nccl,
          // What a bf16 run leaves in float32 is its scoring.
          .tf32 = train.precision.value_or(Precision::fp32) != Precision::fp32,
          .deterministic = train.deterministic,
          .graphs = gpu.graphs,
          .autotune = gpu.autotune,
          .algorithm_cache = cache_folder(),
          .urgent_sums = gpu.urgent_sums,
          .resident = gpu.resident,
          .workspace_bytes = gpu.workspace_bytes,
          .timeout = std::chrono::milliseconds(assignment.timeout_ms.value_or(kEndless.count())),
          .fell_back = [&link](const Notice& notice) { link.fell_back(notice); },
          .log = log_info,
          .starting_nccl = [&link] { link.reach(Stage::connecting); }};
}

/// What must outlive an error: after a device fault, releasing any of it could block for ever.
struct WorkerResources {
  std::shared_ptr<Communicator> communicator;
  std::unique_ptr<Backend> backend;
  bool on_gpu = false;
};

void work(SupervisorLink& link, int rank, WorkerResources& resources) {
  auto& [communicator, backend, on_gpu] = resources;
  const Assignment assignment = link.await_assignment();
  const Experiment experiment = experiment_of(assignment);
  const WorkerRole& role = assignment.workers.at(static_cast<std::size_t>(rank));
  log_info(fmt::format("gpurun-trainer {}, rank {} of {}, pid {}, {}, micro-batch {}", version(),
                       rank, assignment.workers.size(), ::getpid(),
                       role.gpu ? role.gpu->uuid : fmt::format("threads {}", role.threads),
                       role.micro_batch));
  bind_to(role.cpus);
  communicator = join_group(assignment.workers.size(), rank);
  link.count_collectives_of(communicator);
  if (role.gpu) {
    on_gpu = true;
    link.reach(Stage::preparing);
    backend = make_cuda_backend(*communicator,
                                cuda_options(assignment, experiment.train, *role.gpu, link));
    link.reach(Stage::preparing);
  } else {
    backend = make_cpu_backend(*communicator, role.threads);
  }

  const BackendMaker make_cpu = [](Communicator& alone) { return make_cpu_backend(alone, 1); };
  TrainingOutcome outcome = train(experiment, assignment, *backend, *communicator, link,
                                  on_gpu && rank == 0 ? make_cpu : nullptr);
  log_info(fmt::format("{} after {} steps; this rank trained {} rows in {:.3f} s",
                       outcome.stopped ? "stopped" : "finished", outcome.steps, outcome.samples,
                       outcome.seconds.loop));
  link.send(encode(Finished{std::move(outcome)}));
  backend.reset();
  communicator->close();
}

/// The exception that is being handled, as the user should read it.
Error current_error(int rank) {
  const std::string where = fmt::format("rank {}", rank);
  try {
    throw;
  } catch (const Error& error) {
    std::vector<Diagnosis> diagnoses = error.diagnoses();
    // Every rank sees a loss diverge, so the first to say so is not to blame.
    if (diagnoses.front().where.empty() && error.fault() != Fault::diverged) {
      diagnoses.front().where = where;
    }
    return Error(std::move(diagnoses));
  } catch (const std::bad_alloc&) {
    return Error(Diagnosis{.fault = Fault::missing_resource,
                           .where = "the host of " + where,
                           .cause = "the system refused the memory that it needs",
                           .remedy = "set resources.memory to what is really free"});
  } catch (const std::exception& error) {
    return Error(Diagnosis{.where = where, .cause = error.what()});
  }
}

}  // namespace

int run_worker(const std::filesystem::path& socket) {
  const int rank = launched_rank();
  SupervisorLink link(socket, rank);
  WorkerResources resources;
  try {
    work(link, rank, resources);
    return 0;
  } catch (const std::exception&) {
    const Error error = current_error(rank);
    log_error(error.what());
    link.send(encode(Failed{error.diagnoses()}));
    if (!resources.on_gpu) return exit_code(error.fault());
    link.flush();
    // This exit ends the other ranks, one of which may be about to name the true cause.
    if (error.fault() == Fault::collective_failed)
      std::this_thread::sleep_for(3 * kHeartbeatInterval);
    std::_Exit(exit_code(error.fault()));
  }
}

}  // namespace gpurun
