#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/memory_savings.h"
#include "common/schema/node.h"
#include "common/spec/experiment.h"

namespace gpurun {

/// The value of `resources.gpus`. With neither member it is `all`.
struct GpuChoice {
  std::optional<std::int64_t> count;
  std::vector<std::string> listed;  ///< Each an index among the visible GPUs, or a UUID's start.

  bool operator==(const GpuChoice&) const = default;
};

/// The `resources` section. An empty optional is `auto`.
struct ResourcesSpec {
  enum class Device { automatic, gpu, cpu, fastest };
  enum class Balance { automatic, even, measured };
  static constexpr std::int64_t kMostRunsPerGpu = 16;
  Device device = Device::automatic;
  std::optional<std::int64_t> workers;  ///< Processes per host.
  std::optional<std::int64_t> threads;  ///< Per worker.
  std::optional<std::int64_t> memory;   ///< Bytes per worker.
  GpuChoice gpus;
  bool per_gpu = false;  ///< `workers: per_gpu`, which leaves `workers` empty.
  /// As ssh takes them, a hostfile's included. Empty for this host, or the Slurm allocation.
  std::vector<std::string> hosts;
  std::optional<std::string> network;  ///< An interface's name, or a subnet as in "10.0.0.0/24".
  Balance balance = Balance::automatic;
  bool autotune = true;
  std::optional<std::chrono::milliseconds> wait;  ///< For GPUs; empty for `forever`.
  std::int64_t runs_per_gpu = 1;
  std::optional<Sharding> shard;
  std::optional<bool> recompute;

  bool operator==(const ResourcesSpec&) const = default;
};

/// The `checkpoint` section.
struct CheckpointSpec {
  /// One of the three is not zero, or for `auto` none.
  struct Every {
    std::chrono::milliseconds time{};
    std::int64_t steps = 0;
    std::int64_t epochs = 0;

    bool operator==(const Every&) const = default;
  };
  Every every;
  std::int64_t keep = 2;
  std::string mirror;  ///< An absolute folder, or else an rclone remote; empty for none.

  bool operator==(const CheckpointSpec&) const = default;
};

/// The `recovery` section.
struct RecoverySpec {
  /// Empty for `none`.
  std::optional<std::chrono::milliseconds> stall_timeout = std::chrono::seconds(60);
  std::chrono::milliseconds grace = std::chrono::seconds(30);
  std::int64_t restarts = 3;
  /// Between tries of a host or GPU that was dropped; empty for `none`.
  std::optional<std::chrono::milliseconds> rejoin = std::chrono::seconds(30);
  int signal = 0;  ///< That stops a `command`; 0 for the one that gpurun got.

  bool operator==(const RecoverySpec&) const = default;
};

/// The `slurm` section, which only `gpurun submit` reads. What is empty is left to Slurm.
struct SlurmSpec {
  std::optional<std::int64_t> nodes;
  struct Gpus {
    std::string type;  ///< As Slurm names it; empty for any.
    std::int64_t count = 0;

    bool operator==(const Gpus&) const = default;
  };
  std::optional<Gpus> gpus_per_node;
  std::optional<std::int64_t> cpus_per_node;
  std::optional<std::int64_t> memory;  ///< Bytes per node.
  std::optional<std::chrono::milliseconds> time;
  std::optional<std::int64_t> requeues;  ///< The most; empty for `auto`.
  std::string partition;
  std::string account;
  std::string qos;
  std::string constraint;
  std::vector<std::string> options;  ///< Further flags of sbatch.
  std::vector<std::string> setup;    ///< The only lines that a shell runs.

  bool operator==(const SlurmSpec&) const = default;
};

struct Sweep;

/// The keys `command` and `workdir`: the user's own program.
struct CommandSpec {
  /// Split but not expanded, as `expand_word` takes them. Empty for the built-in trainer.
  std::vector<std::string> words;
  std::filesystem::path workdir;   ///< Absolute.
  std::filesystem::path snapshot;  ///< Of the code to run; empty for the code as it is. No key.

  bool operator==(const CommandSpec&) const = default;
};

/// A job file that has been read and checked. `experiment.places` covers every section, as in
/// `places.of("resources.memory")`.
struct Job {
  std::string name;                        ///< Safe as the name of one folder.
  std::filesystem::path output;            ///< Absolute; empty for the next numbered folder.
  std::map<std::string, std::string> env;  ///< For the workers: `~` and variables are expanded.
  std::map<std::string, std::string> env_as_written;  ///< What a stored job keeps of it.
  Experiment experiment;
  ResourcesSpec resources;
  RecoverySpec recovery;
  CheckpointSpec checkpoint;
  SlurmSpec slurm;
  std::shared_ptr<const Sweep> sweep;  ///< If there is one, the rest is its first trial.
  CommandSpec command;
  bool only_planned = false;        ///< It is not to be run. No key.
  std::vector<std::string> notify;  ///< As `command.words`. It starts in `command.workdir`.

  /// If so, `checkpoint` and all of `experiment` but its `places` mean nothing.
  [[nodiscard]] bool is_command() const { return !command.words.empty(); }
};

/// One combination of a sweep's values.
struct SweepTrial {
  /// By key of the sweep, as YAML on one line; empty where the trial leaves the key as it is.
  std::vector<std::string> values;
  Job job;  ///< It has no sweep, other than its folds.
};

/// The `sweep` section, or the runs of `data.validation.folds`. Its trials agree in `name`,
/// `output`, `slurm` and the choice of devices.
struct Sweep {
  std::vector<std::string> keys;   ///< As `--set` takes them.
  std::vector<SweepTrial> trials;  ///< At least one. In a grid the last key changes fastest.
  bool of_folds = false;
};

/// Reads a job file, with each "KEY=VALUE" of `sets` laid over it in order. Throws one `Error`
/// that lists every problem.
[[nodiscard]] Job load_job(const std::filesystem::path& path,
                           const std::vector<std::string>& sets = {});

/// Whether the text can be a job's `name`.
[[nodiscard]] bool is_folder_name(std::string_view name);

/// The job as YAML with every default filled in. It leaves out `output`, so that running the text
/// starts a run of its own.
[[nodiscard]] std::string write_job(const Job& job);

/// The same, before it becomes text.
[[nodiscard]] schema::Node job_document(const Job& job);

/// The JSON Schema of a job file, for editors.
[[nodiscard]] std::string job_json_schema();
/// The tables of every key and layer, as they stand in docs/job-file.md.
[[nodiscard]] std::string job_reference_markdown();

}  // namespace gpurun
