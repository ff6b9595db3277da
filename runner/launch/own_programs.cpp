#include "runner/launch/own_programs.h"

#include <unistd.h>

#include "trainer/core/error.h"

namespace gpurun {

std::filesystem::path this_program() {
  std::error_code error;
  std::filesystem::path path = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) throw_errno("/proc/self/exe", "find gpurun's own folder");
  return path;
}

std::filesystem::path find_trainer() {
  std::filesystem::path trainer = this_program().parent_path() / "gpurun-trainer";
  if (::access(trainer.c_str(), X_OK) == 0) return trainer;
  throw Error(Diagnosis{.fault = Fault::missing_resource,
                        .where = trainer.string(),
                        .cause = "the program that computes for gpurun is missing",
                        .remedy = "keep gpurun and gpurun-trainer in one folder; to have gpurun "
                                  "somewhere else, link to it"});
}

}  // namespace gpurun
