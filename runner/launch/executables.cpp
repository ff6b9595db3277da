#include "runner/launch/executables.h"

#include <unistd.h>

#include <string>
#include <string_view>

#include "common/core/error.h"
#include "common/core/paths.h"

namespace gpurun {

std::filesystem::path this_program() {
  std::error_code error;
  std::string path = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) throw_errno("/proc/self/exe", "find gpurun's own folder");
  constexpr std::string_view kReplaced = " (deleted)";
  if (path.ends_with(kReplaced) && !path_exists(path)) path.resize(path.size() - kReplaced.size());
  return path;
}

std::filesystem::path find_trainer() {
  std::filesystem::path trainer = this_program().parent_path() / "gpurun-trainer";
  if (::access(trainer.c_str(), X_OK) == 0) return trainer;
  throw Error({Fault::missing_resource, trainer.string(),
               "the program that computes for gpurun is missing",
               "keep gpurun and gpurun-trainer in one folder; to have gpurun "
               "somewhere else, link to it"});
}

}  // namespace gpurun
