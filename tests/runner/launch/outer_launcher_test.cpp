#include "runner/launch/outer_launcher.h"
#include "runner/launch/process_spec.h"
#include "tests/runner/sandbox.h"

namespace gpurun {
namespace {

EnvironmentMap operator+(EnvironmentMap over, EnvironmentMap under) {
  over.merge(under);
  return over;
}

EnvironmentMap batch() {
  return {{"SLURM_JOB_ID", "7"}, {"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}};
}

EnvironmentMap task(const char* rank, const char* size = "4") {
  return EnvironmentMap{
             {"SLURM_STEP_ID", "0"}, {"SLURM_PROCID", rank}, {"SLURM_STEP_NUM_TASKS", size}} +
         batch();
}

EnvironmentMap mpi_rank(const char* rank, const char* here = "4") {
  return {{"OMPI_COMM_WORLD_RANK", rank},
          {"OMPI_COMM_WORLD_SIZE", "4"},
          {"OMPI_COMM_WORLD_LOCAL_SIZE", here}};
}

TEST(OuterLauncher, OnlyTheFirstCopySupervises) {
  const struct {
    EnvironmentMap environment;
    bool steps_aside;
    const char* part;  // Of the message; null for none.
  } cases[] = {
      {{}, false, nullptr},
      {batch(), false, nullptr},
      {task("0", "1"), false, nullptr},
      {{{"OMPI_COMM_WORLD_RANK", "3"}}, false, nullptr},
      {task("0"), false, "srun started 4 copies"},
      {task("3"), true, "srun's task 3 steps aside"},
      {mpi_rank("0"), false, "mpirun started 4 copies"},
      {mpi_rank("0", "2"), false, "other hosts are not used"},
      // Within an allocation, mpirun's ranks have their daemon's Slurm variables.
      {mpi_rank("2") + task("0", "1"), true, "mpirun's task 2"},
      {mpi_rank("0") + task("1"), false, "mpirun started"},
      {{{"MPI_LOCALNRANKS", "2"}, {"PMI_RANK", "1"}, {"PMI_SIZE", "2"}}, true, "mpiexec's task 1"},
      {EnvironmentMap{{"CUDA_VISIBLE_DEVICES", "0"}, {"SLURM_GPUS_ON_NODE", "4"}} + task("0"),
       false, "--gpus-per-task"},
  };
  for (const auto& c : cases) {
    const OuterLauncher outer = find_outer_launcher(c.environment);
    EXPECT_EQ(outer.steps_aside, c.steps_aside) << outer.message;
    EXPECT_TRUE(c.part != nullptr ? bool(contains(outer.message, c.part)) : outer.message.empty())
        << outer.message;
  }
  EXPECT_FALSE(contains(find_outer_launcher(mpi_rank("0", "2") + batch()).message, "other hosts"));
}

TEST(OuterLauncher, ShedsTheLaunchAndKeepsTheAllocationAndTheUsersTuning) {
  const EnvironmentMap more = {{"OMPI_MCA_btl_tcp_if_include", "ib0"},
                               {"OMPI_MCA_ess", "^singleton"},
                               {"PMIX_RANK", "0"},
                               {"SLURM_CPU_BIND_LIST", "0x1"}};
  const std::vector<std::string> shed = {"OMPI_MCA_ess", "PMIX_RANK", "SLURM_CPU_BIND_LIST",
                                         "SLURM_STEP_NUM_TASKS"};
  EXPECT_EQ(find_outer_launcher(more + task("0")).shed, shed);
  EXPECT_TRUE(find_outer_launcher(more + batch()).shed.empty());
  EXPECT_TRUE(
      find_outer_launcher(more + batch() + EnvironmentMap{{"SLURM_STEP_ID", "-5"}}).shed.empty());
}

}  // namespace
}  // namespace gpurun
