#include "runner/submit/batch_script.h"
#include "runner/submit/sbatch.h"
#include "tests/runner/job/job_folder.h"
#include "tests/runner/sandbox.h"

namespace gpurun {
namespace {

class Submit : public JobFolder {
 protected:
  Job with(const std::string& lines) { return load("data: {train: a.csv, target: y}\n" + lines); }
  std::string script(const std::string& lines, const std::string& run = "/runs/001") {
    return batch_script(with(lines), run, "/opt/gpurun");
  }
};

TEST_F(Submit, EachKeyBecomesItsDirective) {
  const struct {
    const char* lines;
    const char* directive;
  } cases[] = {
      {"", "--job-name=job"},
      {"", "--ntasks-per-node=1"},
      {"", "--no-kill"},
      {"", "--requeue"},
      {"", "--output=/runs/001/logs/slurm.log"},
      {"slurm: {nodes: 2}", "--nodes=2"},
      {"slurm: {gpus_per_node: 4}", "--gpus-per-node=4"},
      {"slurm:\n  gpus_per_node: a100:4", "--gpus-per-node=a100:4"},
      {"slurm: {gpus_per_node: '1g.10gb:7'}", "--gpus-per-node=1g.10gb:7"},
      {"slurm: {cpus_per_node: 32}", "--cpus-per-task=32"},
      {"slurm: {memory: 8GiB}", "--mem=8192M"},
      {"slurm: {memory: 1GB}", "--mem=954M"},
      {"slurm:\n  time: 12:30:00", "--time=12:30:00"},
      {"slurm: {time: 90m}", "--time=01:30:00"},
      {"slurm: {time: 49h}", "--time=2-01:00:00"},
      {"slurm: {partition: 'a,b'}", "--partition=a,b"},
      {"slurm: {account: 007}", "--account=007"},
      {"slurm: {qos: no}", "--qos=no"},
      {"slurm: {constraint: a|b}", R"(--constraint="a|b")"},
      {"slurm: {options: --exclusive}", "--exclusive"},
      {"slurm: {options: [--mail-type END]}", "--mail-type=END"},
      {"slurm: {options: [-w n1]}", "-w n1"},
      {"slurm: {options: [-t5]}", "--time=5"},
      {R"(slurm: {options: ['--comment="a b"']})", R"(--comment="a b")"},
      {R"(name: 'a "b" \ #$(c)')", R"--(--job-name="a \"b\" \\ #$(c)")--"},
      {"", "--signal=B:USR1@90"},
      {"recovery: {grace: 2m}", "--signal=B:USR1@180"},
      {"recovery: {grace: 2d}", "--signal=B:USR1@65535"},
      {"slurm: {time: 2m}", "--signal=B:USR1@60"},
  };
  for (const auto& c : cases) {
    EXPECT_TRUE(contains(script(c.lines), "\n#SBATCH " + std::string(c.directive) + "\n"));
  }
  EXPECT_FALSE(contains(script("slurm: {gpus_per_node: 0}"), "--gpus"));
}

TEST_F(Submit, TheRunFolderStaysText) {
  const std::string text = script("", "/it's 5%j/$(x)");
  EXPECT_TRUE(contains(text, R"(--output="/it's 5%%j/$(x)/logs/slurm.log")"));
  EXPECT_TRUE(contains(text, R"(run='/it'\''s 5%j/$(x)')"));
  for (const char* run : {"/a\\b", "/a\nb", "/a\rb"}) {
    expect_refusal("Slurm cannot write its log", [&] { script("", run); });
  }
}

TEST_F(Submit, RefusesWhatSlurmWouldMisread) {
  const struct {
    const char* keys;
    const char* part;
  } cases[] = {
      {"time: 12:30", "all three parts"},
      {"time: 60", "give a unit"},
      {"memory: 64000", "at least 1MiB"},
      {"nodes: 0", "slurm.nodes"},
      {"gpus_per_node: a100", "as in a100:4"},
      {"gpus_per_node: 'a100:0'", "as in a100:4"},
      {"gpus_per_node: ':4'", "as in a100:4"},
      {"gpus_per_node: 'a b:4'", "as in a100:4"},
      {"node: 2", "nodes"},
      {R"(partition: "a\n#SBATCH -x")", "on one line"},
      {R"(options: ["--comment=a\nb"])", "a flag of sbatch"},
      {"options: [--mail-type, END]", "as one item"},
      {"options: ['--']", "a flag of sbatch"},
      {"options: ['']", "a flag of sbatch"},
      {"options: [--gpus-per-task=1]", "one task on each node"},
      {"options: [-n4]", "cannot have --ntasks"},
      {"options: [--array=1-4]", "share one run folder"},
      {"time: 1h, options: [-t 5]", "--time would override `slurm.time`"},
      {R"(setup: ["a\rb"])", "a line for bash"},
      {R"(setup: ["echo 'a"])", "bash cannot read"},
      {R"(setup: ["cat <<END"])", "bash cannot read"},
      {R"(setup: ['echo \'])", "bash cannot read"},
  };
  for (const auto& c : cases) {
    expect_refusal(c.part, [&] { check_setup(with("slurm: {" + std::string(c.keys) + "}")); });
  }
  check_setup(with("slurm: {setup: ['# why', 'if true; then', 'module load x', fi]}"));
}

TEST_F(Submit, AResolvedJobKeepsTheSection) {
  const Job job = with(
      "slurm: {nodes: 2, gpus_per_node: 0, cpus_per_node: 3, memory: 1G, time: '12:30:00', "
      "partition: p, account: a, qos: q, constraint: c, options: [--hold], setup: [a, 'b $C']}");
  EXPECT_EQ(load(write_job(job)).slurm, job.slurm);
  const Job typed = with("slurm: {gpus_per_node: 'a100:4', requeues: 0}");
  EXPECT_EQ(load(write_job(typed)).slurm, typed.slurm);
  EXPECT_FALSE(contains(write_job(with("")), "\nslurm:"));
}

TEST_F(Submit, AJobThatAsksForGpusInsistsOnThem) {
  using Device = ResourcesSpec::Device;
  const struct {
    const char* lines;
    Device device;
  } cases[] = {
      {"", Device::automatic},
      {"slurm: {gpus_per_node: 0}", Device::automatic},
      {"slurm: {options: [--gres=tmp:1]}", Device::automatic},
      {"slurm: {gpus_per_node: 1}", Device::gpu},
      {"slurm: {options: ['--gres=gpu:a100:2']}", Device::gpu},
      {"slurm: {gpus_per_node: 'a100:1'}", Device::gpu},
      {"slurm: {options: [-G2]}", Device::gpu},
      {"slurm: {gpus_per_node: 1}\nresources: {device: auto}", Device::automatic},
  };
  for (const auto& c : cases) {
    EXPECT_EQ(job_for_slurm(with(c.lines)).resources.device, c.device) << c.lines;
  }
}

TEST_F(Submit, WarnsOfAnAllocationThatMaySurprise) {
  const struct {
    const char* lines;
    const char* causes;
  } cases[] = {
      {"slurm: {cpus_per_node: 2}", ""},
      {"slurm: {options: [--exclusive]}", ""},
      {"", "no_cpus_asked"},
      {"slurm: {cpus_per_node: 2}\nresources: {device: gpu}", "no_gpus_asked"},
      {"slurm: {cpus_per_node: 2, gpus_per_node: 1}\nresources: {device: cpu}", "gpus_idle"},
      {"slurm: {cpus_per_node: 2, time: 2m}\nrecovery: {grace: 2m}", "short_warning"},
  };
  for (const auto& c : cases) {
    std::string causes;
    for (const Notice& warning : slurm_warnings(with(c.lines))) causes += warning.cause;
    EXPECT_EQ(causes, c.causes) << c.lines;
  }
}

TEST_F(Submit, ARefusalIsTracedToItsKey) {
  const Job job = with("slurm:\n  account: a\n  time: 9d");
  const Diagnosis account =
      explain_sbatch_error(job, "Invalid account or account/partition combination specified");
  EXPECT_TRUE(contains(account.where, "job.yaml:3:"));
  EXPECT_TRUE(
      contains(explain_sbatch_error(job, "Requested time limit is invalid").where, "yaml:4:"));
  EXPECT_EQ(explain_sbatch_error(job, "Unable to contact slurm controller").fault,
            Fault::missing_resource);
  EXPECT_TRUE(contains(explain_sbatch_error(job, "Not on Sundays").cause, "Not on Sundays"));
}

}  // namespace
}  // namespace gpurun
