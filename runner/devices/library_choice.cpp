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

bool suits(const LibraryCopy& copy, const GpuTest& test, int major, const ProbeResults& probed) {
  return !copy.failure && !unsuitability(copy, test.device.capability, major, probed);
}

/// The pairs of a GPU and a library that copies for CUDA `major` serve.
std::size_t libraries_served(int major, std::span<const GpuTest> tests,
                             const ProbeResults& probed) {
  std::set<std::pair<int, std::string>> served;
  for (const GpuTest& test : tests) {
    for (const LibraryCopy& copy : probed.libraries.copies) {
      if (copy.cuda == major && suits(copy, test, major, probed))
        served.emplace(test.device.ordinal, copy.library);
    }
  }
  return served.size();
}

int best_cuda(std::span<const GpuTest> tests, const ProbeResults& probed) {
  int best = 0;
  std::size_t most = 0;
  for (const LibraryCopy& leader : probed.libraries.copies) {
    if (leader.cuda == 0 || leader.failure) continue;
    const std::size_t served = libraries_served(leader.cuda, tests, probed);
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
                                         const ProbeResults& probed) {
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

int chosen_cuda(const ProbeResults& probed) { return best_cuda(probed.tests, probed); }

int cuda_for(const GpuTest& test, const ProbeResults& probed) {
  const int common = chosen_cuda(probed);
  const std::span alone(&test, 1);
  if (libraries_served(common, alone, probed) > 0) return common;
  const int own = best_cuda(alone, probed);
  return own != 0 ? own : common;
}

const LibraryCopy* next_copy(const std::string& library, const GpuTest& test,
                             const ProbeResults& probed) {
  const int major = cuda_for(test, probed);
  for (const LibraryCopy& copy : probed.libraries.copies) {
    const bool failed = std::ranges::count(test.failures, copy.path, &GpuTest::Failure::path) > 0;
    if (copy.library == library && !failed && suits(copy, test, major, probed)) return &copy;
  }
  return nullptr;
}

const LibraryCopy* common_nccl(const std::vector<const GpuTest*>& tests,
                               const ProbeResults& probed) {
  const int major = chosen_cuda(probed);
  for (const LibraryCopy& copy : probed.libraries.copies) {
    const auto suited = [&](const GpuTest* test) { return suits(copy, *test, major, probed); };
    if (copy.library == "nccl" && std::ranges::all_of(tests, suited)) return &copy;
  }
  return nullptr;
}

}  // namespace gpurun
