#pragma once

#include <string>
#include <string_view>

#include "common/schema/type.h"
#include "runner/job/job.h"

namespace gpurun {

/// One flag of sbatch.
struct SbatchFlag {
  std::string name;   ///< "--time", "-C"
  std::string value;  ///< Empty for none.

  bool operator==(const SbatchFlag&) const = default;
};

/// An item of `slurm.options`, such as "--comment=two words", "--comment 'two words'" or "-Cfast".
/// The short names of the flags that gpurun has to know become their long ones.
[[nodiscard]] SbatchFlag parse_sbatch_flag(std::string_view option);

/// "4" or "a100:4", in a job and for sbatch.
[[nodiscard]] std::string gpus_text(const SlurmSpec::Gpus& gpus);

[[nodiscard]] schema::Type<SlurmSpec> slurm_section();

}  // namespace gpurun
