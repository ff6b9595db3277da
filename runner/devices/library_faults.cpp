#include <fmt/core.h>

#include <algorithm>

#include "common/core/units.h"
#include "common/text/formatting.h"
#include "runner/devices/faults.h"
#include "runner/devices/library_choice.h"
#include "runner/devices/library_search.h"
#include "runner/devices/versions.h"

namespace gpurun {
namespace {

/// With less than this free, a library's failure is more likely the memory's than its own.
constexpr std::int64_t kTightBytes = std::int64_t{512} << 20;

std::string install_remedy(const std::string& library, int capability, const ProbeResults& probed) {
  int major = chosen_cuda(probed);
  if (major == 0) major = probed.driver->cuda >= 13000 ? 13 : 12;
  if (capability < 75) major = 12;
  std::string package = fmt::format("nvidia-{}-cu{}", library, major);
  if (library == "cublas" && major == 13) package = "'nvidia-cublas==13.*'";
  if (library == "cudnn" && capability < 75) package = "'nvidia-cudnn-cu12<9.11'";
  if (library == "nccl" && capability < 60) package = "'nvidia-nccl-cu12<2.28'";
  return fmt::format("install it, as with `pip install {}`{} {}", package,
                     probed.libraries.confined
                         ? ", and add its folder to"
                         : " in the active Python environment, or name its folder in",
                     kLibraryPathVariable);
}

/// The message is only the reason; the caller adds what follows from it.
Notice diagnose_library(const std::string& library, const GpuTest& test,
                        const ProbeResults& probed) {
  const std::string title = library_title(library);
  const int capability = test.device.capability;
  if (capability < kLeastLibraryCapability) {
    return {
        "library_missing",
        fmt::format("no {} for CUDA 12 or 13 supports compute capability {}", title,
                    format_capability(capability)),
        "none is needed: gpurun can use no library on this card, so there is nothing to install"};
  }
  if (probed.driver->cuda < 12000) {
    return {
        "driver_too_old",
        fmt::format("{} is too old for {}, which needs CUDA 12", describe_driver(probed), title),
        fmt::format("install NVIDIA driver {} or newer", first_driver_for(12000))};
  }

  const int major = library == "nccl" ? chosen_cuda(probed) : cuda_for(test, probed);
  std::vector<std::string> failed;
  std::string passed_over;
  for (const LibraryCopy& copy : probed.libraries.copies) {
    if (copy.library != library) continue;
    const auto tried = std::ranges::find(test.failures, copy.path, &GpuTest::Failure::path);
    if (copy.failure || tried != test.failures.end()) {
      const ProbeFailure& failure = copy.failure ? *copy.failure : tried->failure;
      failed.push_back(fmt::format("{} ({})", copy.path, failure.cause));
    } else if (const auto why = unsuitability(copy, capability, major, probed)) {
      passed_over += fmt::format("; {} {}", copy.path, *why);
    }
  }
  const std::string install = install_remedy(library, capability, probed);
  if (failed.empty()) {
    const std::string places = and_list(probed.libraries.places);
    return {"library_missing",
            fmt::format("no {}{} was found in {}{}", passed_over.empty() ? "" : "suitable ",
                        and_list(library_files(library), " or "), places, passed_over),
            install};
  }
  Notice notice{"library_failed", fmt::format("it failed its test: {}", and_list(failed)),
                "this copy may be damaged or incomplete: " + install};
  if (test.free_bytes < kTightBytes && !test.failures.empty()) {
    const std::string holders = describe_holders(test.device.uuid, probed);
    notice.message += fmt::format("; only {} was free{}", format_bytes(test.free_bytes),
                                  holders.empty() ? "" : ", and " + holders);
    notice.remedy = "end what else uses the GPU; `nvidia-smi` lists the processes";
  }
  return notice;
}

std::string consequence(const std::string& library, const std::string& gpus) {
  if (library == "nccl") return "without NCCL, the GPUs add up through host memory, more slowly";
  return fmt::format("without {}, gpurun's own, slower kernels do the {} on {}",
                     library_title(library), library == "cublas" ? "matmuls" : "convolutions",
                     gpus);
}

std::string name_gpus(const std::vector<std::string>& uuids, const ProbeResults& probed) {
  std::vector<std::string> indices;
  for (const GpuTest& test : probed.tests) {
    if (std::ranges::count(uuids, test.device.uuid) == 0) continue;
    if (uuids.size() == 1) return gpu_label(test.device.ordinal, test.device.name);
    indices.push_back(std::to_string(test.device.ordinal));
  }
  return "GPUs " + and_list(indices);
}

}  // namespace

std::vector<LibraryNotice> library_notices(const std::string& library,
                                           const std::vector<const GpuTest*>& usable,
                                           const ProbeResults& probed) {
  if (library == "nccl" && common_nccl(usable, probed) != nullptr) return {};
  const GpuTest* oldest =
      std::ranges::min(usable, {}, [](const GpuTest* test) { return test->device.capability; });
  std::vector<LibraryNotice> notices;
  for (const GpuTest* test : usable) {
    if (library == "cublas" && !test->cublas.path.empty()) continue;
    if (library == "cudnn" && !test->cudnn.path.empty()) continue;
    // NCCL is for all or none, so the oldest card decides.
    const Notice reason = diagnose_library(library, library == "nccl" ? *oldest : *test, probed);
    auto same = std::ranges::find(notices, reason, &LibraryNotice::notice);
    if (same == notices.end()) same = notices.insert(same, {.library = library, .notice = reason});
    same->uuids.push_back(test->device.uuid);
  }
  for (auto& [name, uuids, notice] : notices) {
    notice.message = consequence(name, name_gpus(uuids, probed)) + ": " + notice.message;
  }
  return notices;
}

}  // namespace gpurun
