#include "runner/devices/library_choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>

#include "runner/devices/versions.h"

namespace gpurun {
namespace {

int least_capability(const LibraryCopy& copy) {
  if (copy.cuda >= 13 || (copy.library == "cudnn" && copy.version >= 91100)) return 75;
  if (copy.library == "nccl" && copy.version >= 22800) return 60;
  return kLeastLibraryCapability;
}

bool suits(const LibraryCopy& copy, const Trial& trial, int major, const Observations& probed) {
  return !copy.failure && !unsuitability(copy, trial.device.capability, major, probed);
}

/// The pairs of a GPU and a library that copies for CUDA `major` serve.
std::size_t libraries_served(int major, std::span<const Trial> trials, const Observations& probed) {
  std::set<std::pair<int, std::string>> served;
  for (const Trial& trial : trials) {
    for (const LibraryCopy& copy : probed.libraries.copies) {
      if (copy.cuda == major && suits(copy, trial, major, probed))
        served.emplace(trial.device.ordinal, copy.library);
    }
  }
  return served.size();
}

int best_cuda(std::span<const Trial> trials, const Observations& probed) {
  int best = 0;
  std::size_t most = 0;
  for (const LibraryCopy& leader : probed.libraries.copies) {
    if (leader.cuda == 0 || leader.failure) continue;
    const std::size_t served = libraries_served(leader.cuda, trials, probed);
    if (served <= most) continue;
    best = leader.cuda;
    most = served;
  }
  return best;
}

}  // namespace

std::string library_title(const std::string& library) {
  if (library == "cublas") return "cuBLASLt";
  return library == "cudnn" ? "cuDNN" : "NCCL";
}

std::optional<std::string> unsuitability(const LibraryCopy& copy, int capability, int major,
                                         const Observations& probed) {
  if (copy.cuda != 0 && copy.cuda != 12 && copy.cuda != 13) {
    return fmt::format("is for CUDA {}, not 12 or 13", copy.cuda);
  }
  if (capability < least_capability(copy)) {
    return fmt::format("needs compute capability {}, not {}",
                       format_capability(least_capability(copy)), format_capability(capability));
  }
  if (const int cuda = std::max(copy.cuda, 12); probed.driver->cuda < cuda * 1000) {
    return fmt::format("is for CUDA {}, which needs driver {}", cuda,
                       first_driver_for(cuda * 1000));
  }
  if (copy.cuda != 0 && major != 0 && copy.cuda != major) {
    return fmt::format("is for CUDA {}, but the other libraries are for CUDA {}", copy.cuda, major);
  }
  return std::nullopt;
}

int chosen_cuda(const Observations& probed) { return best_cuda(probed.trials, probed); }

int cuda_for(const Trial& trial, const Observations& probed) {
  const int common = chosen_cuda(probed);
  const std::span alone(&trial, 1);
  if (libraries_served(common, alone, probed) > 0) return common;
  const int own = best_cuda(alone, probed);
  return own != 0 ? own : common;
}

const LibraryCopy* next_copy(const std::string& library, const Trial& trial,
                             const Observations& probed) {
  const int major = cuda_for(trial, probed);
  for (const LibraryCopy& copy : probed.libraries.copies) {
    const bool failed = std::ranges::count(trial.failures, copy.path, &Trial::Failure::path) > 0;
    if (copy.library == library && !failed && suits(copy, trial, major, probed)) return &copy;
  }
  return nullptr;
}

const LibraryCopy* common_nccl(const std::vector<const Trial*>& trials,
                               const Observations& probed) {
  const int major = chosen_cuda(probed);
  for (const LibraryCopy& copy : probed.libraries.copies) {
    const auto suited = [&](const Trial* trial) { return suits(copy, *trial, major, probed); };
    if (copy.library == "nccl" && std::ranges::all_of(trials, suited)) return &copy;
  }
  return nullptr;
}

}  // namespace gpurun
