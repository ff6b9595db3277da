#include "runner/report/doctor.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/units.h"
#include "common/core/version.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/devices/library_choice.h"
#include "runner/devices/mig.h"
#include "runner/devices/versions.h"

namespace gpurun {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string describe_build(const ProbeResults& seen) {
  std::string text = fmt::format("gpurun {}", version());
  if (!seen.built) return text;
  const std::vector<probe::Image>& images = seen.built->images;
  if (images.empty()) return text + ", built without GPU kernels";
  std::vector<std::string> names;
  names.reserve(images.size());
  for (const probe::Image& image : images) {
    names.push_back(fmt::format("{} (compute capability {} and up)", image.description,
                                format_capability(image.least_capability)));
  }
  text += ", with kernels as " + and_list(names);
  if (images.size() > 1) return text;
  if (images.front().least_capability < kLeastLibraryCapability) {
    return text +
           "; built without the CUDA toolkit, so the driver compiles the kernels at the first "
           "run, and profilers see no NVTX ranges";
  }
  return text + fmt::format(
                    "; built without clang, which leaves out older cards, and drivers "
                    "before {}",
                    first_driver_for(images.front().least_driver));
}

std::string describe_host(const Host& host, const ProbeResults& seen) {
  const bool sought = seen.built && !seen.built->images.empty();
  const bool has_driver = seen.driver && seen.driver->cuda > 0;
  const std::string& release = seen.inventory.driver;
  return fmt::format(
      "Build:  {}\nCPU:    {}; {}, {}, {} of memory free\nmpirun: {}\nDriver: {}\n",
      describe_build(seen), host.cpu_name, pluralize(host.cores(), "core"),
      pluralize(host.cpus(), "thread"), format_bytes(host.available_bytes),
      host.mpirun ? host.mpirun->string() : "not in PATH; only a run on several hosts needs it",
      has_driver ? fmt::format("{}for CUDA {}, at {}", release.empty() ? "" : release + " ",
                               format_cuda(seen.driver->cuda), seen.driver->path)
                 : (sought ? "none" : "not looked for"));
}

std::string describe_gpus(const GpuSurvey& survey) {
  if (survey.gpus.empty()) return "";
  Rows rows = {{"GPU", "name", "capability", "memory", "free", "state", "UUID"}};
  std::string holders;
  for (const Gpu& gpu : survey.gpus) {
    rows.push_back({std::to_string(gpu.index), gpu.name, format_capability(gpu.capability),
                    format_bytes(gpu.total_bytes),
                    gpu.usable() ? format_bytes(gpu.free_bytes) : "-",
                    gpu.usable() ? "ok" : gpu.obstacle->cause, gpu.uuid});
    if (gpu.usable() && !gpu.holders.empty()) {
      holders += fmt::format("  On GPU {}, {}\n", gpu.index, gpu.holders);
    }
  }
  const std::vector<Gpu> siblings = siblings_among(survey.gpus);
  return "\nGPUs:\n" + format_table(rows, "rlrrrll") + holders +
         (siblings.empty() ? "" : "  " + describe_siblings(siblings) + '\n');
}

std::string describe_libraries(const GpuSurvey& survey) {
  Rows rows = {{"for", "by", "GPUs", "from"}};
  const auto add = [&](const Gpu& gpu, const char* work, const std::string& means,
                       const std::string& source) {
    const auto same = std::ranges::find_if(rows, [&](const auto& row) {
      return row[0] == work && row[1] == means && row[3] == source;
    });
    if (same == rows.end()) {
      rows.push_back({work, means, std::to_string(gpu.index), source});
    } else {
      (*same)[2] += fmt::format(",{}", gpu.index);
    }
  };
  const auto add_library = [&](const Gpu& gpu, const char* work, const std::string& title,
                               const GpuLibrary& library, const char* fallback) {
    const std::string name = library.version.empty() ? title : title + ' ' + library.version;
    add(gpu, work, library.path.empty() ? fallback : name, library.path);
  };
  for (const Gpu& gpu : survey.gpus) {
    if (!gpu.usable()) continue;
    add_library(gpu, "matmuls", "cuBLASLt", gpu.cublas, "gpurun's kernels");
    add_library(gpu, "convolutions", "cuDNN", gpu.cudnn, "gpurun's kernels");
    const bool shares_card = std::ranges::any_of(
        survey.gpus, [&](const Gpu& other) { return other.usable() && are_siblings(gpu, other); });
    add_library(gpu, "sums between GPUs", "NCCL", shares_card ? GpuLibrary{} : survey.nccl,
                "host memory");
    add(gpu, "the rest", "gpurun's kernels", gpu.kernels);
  }
  return rows.size() > 1 ? "\nLibraries:\n" + format_table(rows, "llll") : "";
}

std::string describe_links(const std::vector<NcclTest>& links) {
  std::string text = links.empty() ? "" : "\nLinks:\n";
  for (const NcclTest& link : links) {
    text += fmt::format("  {}: {}\n", link.way, link.failure ? "failed" : "the test sum is right");
  }
  return text;
}

std::string describe_all(const char* heading, const std::vector<Notice>& notices) {
  std::string text = notices.empty() ? "" : fmt::format("\n{}:\n", heading);
  for (const Notice& notice : notices) {
    text += fmt::format("  {}: {}\n", notice.cause, escape(notice.message));
    if (!notice.remedy.empty()) text += fmt::format("    fix: {}\n", escape(notice.remedy));
  }
  return text;
}

std::string describe_verdict(const GpuSurvey& survey) {
  const auto usable = std::ranges::count_if(survey.gpus, &Gpu::usable);
  if (usable == 0) return "No GPU is usable; gpurun can train on the CPU.";
  return fmt::format("{} of {} {} usable.", usable, pluralize(std::ssize(survey.gpus), "GPU"),
                     usable == 1 ? "is" : "are");
}

}  // namespace

std::vector<Notice> link_problems(const GpuInspection& inspection) {
  const std::vector<NcclTest>& links = inspection.links;
  std::vector<Notice> problems;
  for (const NcclTest& link : links) {
    if (!link.failure) continue;
    problems.push_back({.cause = "collective_failed",
                        .message = fmt::format("{} cannot add up: {}", link.way, *link.failure)});
  }
  if (problems.empty()) return problems;
  const NcclTest& last = links.back();
  if (last.failure) {
    problems.back().remedy =
        "a run adds up through host memory instead, more slowly; with NCCL_DEBUG=INFO, its logs "
        "hold NCCL's "
        "account";
  } else {
    problems.back().remedy = fmt::format(
        "a run goes on with {}, and {} saves it the wait; {}", last.way, last.setting,
        links.size() == 2 ? "ask whoever runs the machine about the IOMMU and PCIe ACS"
                          : "in a container, make /dev/shm larger, as with --shm-size=1g");
  }
  return problems;
}

std::vector<Notice> problems_of(const GpuInspection& inspection) {
  const GpuSurvey& survey = inspection.survey;
  std::vector<Notice> problems = survey.obstacles;
  problems.insert(problems.end(), survey.losses.begin(), survey.losses.end());
  for (const Gpu& gpu : survey.gpus) {
    if (gpu.obstacle) problems.push_back(*gpu.obstacle);
  }
  const bool several = std::ranges::count_if(survey.gpus, &Gpu::usable) > 1;
  for (const LibraryNotice& lack : survey.library_notices) {
    if (several || lack.library != "nccl") problems.push_back(lack.notice);
  }
  std::ranges::move(link_problems(inspection), std::back_inserter(problems));
  return problems;
}

std::string describe_inspection(const Host& host, const GpuInspection& inspection,
                                const std::string& job) {
  const GpuSurvey& survey = inspection.survey;
  return escape_lines(describe_host(host, inspection.seen) + describe_gpus(survey) +
                      describe_libraries(survey) + describe_links(inspection.links)) +
         describe_all("Notes", survey.notices) + describe_all("Problems", problems_of(inspection)) +
         (job.empty() ? "" : "\nThis job would use:\n" + job) + '\n' + describe_verdict(survey) +
         '\n';
}

}  // namespace gpurun
