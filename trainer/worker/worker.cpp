#include "trainer/worker/worker.h"

#include <fmt/core.h>
#include <sched.h>

#include <memory>
#include <new>
#include <utility>

#include "trainer/backend/cpu/cpu_backend.h"
#include "trainer/core/version.h"
#include "trainer/protocol/launched_rank.h"
#include "trainer/worker/log.h"
#include "trainer/worker/supervisor_link.h"

namespace gpurun {
namespace {

/// Threads that start later inherit the binding, and their memory comes from the same node.
void bind_to(const std::vector<int>& cpus) {
  if (cpus.empty()) return;
  cpu_set_t set{};
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  if (::sched_setaffinity(0, sizeof(set), &set) != 0) log_info("cannot bind to a NUMA node");
}

std::shared_ptr<Communicator> join_group(std::size_t workers, int rank) {
  if (workers == 1) return make_single_communicator();
  std::shared_ptr<Communicator> communicator = make_mpi_communicator();
  if (std::cmp_not_equal(communicator->size(), workers) || communicator->rank() != rank) {
    throw Error(Diagnosis{
        .fault = Fault::missing_resource,
        .cause = fmt::format("MPI made a group of {}, not {}", communicator->size(), workers),
        .remedy = "put the mpirun of the Open MPI that gpurun was built with first in PATH"});
  }
  return communicator;
}

void work(SupervisorLink& link, int rank) {
  const Assignment assignment = link.await_assignment();
  const WorkerRole& role = assignment.workers.at(static_cast<std::size_t>(rank));
  log_info(fmt::format("gpurun-trainer {}, rank {} of {}, pid {}, threads {}, micro-batch {}",
                       version(), rank, assignment.workers.size(), ::getpid(), role.threads,
                       role.micro_batch));
  bind_to(role.cpus);
  const std::shared_ptr<Communicator> communicator = join_group(assignment.workers.size(), rank);
  link.count_collectives_of(communicator);
  const std::unique_ptr<Backend> backend = make_cpu_backend(*communicator, role.threads);

  Outcome outcome = train(assignment, *backend, *communicator, link);
  log_info(fmt::format("{} after {} steps; this rank trained {} rows in {:.3f} s",
                       outcome.stopped ? "stopped" : "finished", outcome.steps, outcome.samples,
                       outcome.seconds.loop));
  link.send(encode(Finished{std::move(outcome)}));
  communicator->close();
}

int report(SupervisorLink& link, const Error& error) {
  log_error(error.what());
  link.send(encode(Failed{error.diagnoses()}));
  return exit_code(error.fault());
}

}  // namespace

int run_worker(const std::filesystem::path& socket) {
  const int rank = launched_rank();
  SupervisorLink link(socket, rank);
  const std::string where = fmt::format("rank {}", rank);
  try {
    work(link, rank);
    return 0;
  } catch (const Error& error) {
    std::vector<Diagnosis> diagnoses = error.diagnoses();
    // Every rank sees a loss diverge, so the first to say so is not to blame.
    if (diagnoses.front().where.empty() && error.fault() != Fault::diverged) {
      diagnoses.front().where = where;
    }
    return report(link, Error(std::move(diagnoses)));
  } catch (const std::bad_alloc&) {
    return report(link, Error(Diagnosis{.fault = Fault::missing_resource,
                                        .where = where,
                                        .cause = "the system refused the memory that it needs",
                                        .remedy = "set resources.memory to what is really free"}));
  } catch (const std::exception& error) {
    return report(link, Error(Diagnosis{.where = where, .cause = error.what()}));
  }
}

}  // namespace gpurun
