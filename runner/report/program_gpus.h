#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runner/plan/program_plan.h"
#include "runner/report/gpu_record.h"

// "Is my GPU being used?", for a user's own program.
namespace gpurun {

/// What the samples of one GPU say of the program.
class ProgramGpu {
 public:
  /// `shared` says that other processes were on the GPU before the program started.
  void add(const GpuSample& sample, bool shared = false);

  /// Its use is averaged from the program's first touch on.
  [[nodiscard]] const GpuRecord& record() const { return record_; }
  /// The most that the program's own processes have held.
  [[nodiscard]] std::optional<std::int64_t> own_bytes() const { return own_bytes_; }
  /// Empty while there are too few samples to deny it.
  [[nodiscard]] std::optional<bool> touched() const;

 private:
  GpuRecord record_;
  std::int64_t samples_ = 0;
  std::optional<std::int64_t> least_used_bytes_;
  std::optional<std::int64_t> own_bytes_;
  bool touched_ = false;
};

/// By UUID.
using ProgramGpus = std::map<std::string, ProgramGpu>;

/// A line for each GPU that has been sampled.
[[nodiscard]] std::string describe_use(const ProgramPlan& plan, const ProgramGpus& gpus);

/// A warning of the GPUs that the program has not touched, `so_far` or at all. The start of its
/// `log` may say why.
[[nodiscard]] std::optional<Notice> check_untouched(const ProgramPlan& plan,
                                                    const ProgramGpus& gpus, std::string_view log,
                                                    bool so_far);

}  // namespace gpurun
