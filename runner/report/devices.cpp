#include "runner/report/devices.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "runner/plan/gpu_choice.h"
#include "runner/plan/host_notices.h"
#include "runner/report/text.h"
#include "trainer/core/subnet.h"
#include "trainer/core/units.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

std::string describe_group(const Plan& plan) {
  constexpr std::array kRungs = {" over NCCL", " over NCCL without peer-to-peer copies",
                                 " over NCCL without peer-to-peer copies or shared memory",
                                 " over MPI"};
  return counted(std::ssize(plan.workers), "worker") +
         (plan.workers.size() > 1 ? kRungs.at(static_cast<std::size_t>(plan.rung)) : "");
}

/// " on n1, n2"
std::string describe_hosts(const Plan& plan) {
  if (!plan.names_hosts) return "";
  std::vector<std::string> names;
  names.reserve(plan.hosts.size());
  for (const PlannedHost& host : plan.hosts) names.push_back(host.name);
  return " on " + harmless(list_hosts(names));
}

std::string describe_network(const Plan& plan) {
  if (plan.hosts.size() == 1) return "";
  const Interface& interface = plan.hosts.front().interface;
  return fmt::format("Network: {} ({}); {} starts the workers\n", harmless(interface.name),
                     Subnet{interface.address, interface.prefix}.text(),
                     plan.srun ? "srun" : "mpirun");
}

std::string describe_choice(const Plan& plan) {
  const auto used = std::ssize(plan.gpus());
  if (used == 0) {
    return fmt::format("Device: the CPU{}, with {}; {}\n", describe_hosts(plan),
                       describe_group(plan), harmless(plan.reason));
  }
  std::int64_t visible = 0;
  for (const PlannedHost& host : plan.hosts) visible += host.visible_gpus;
  return fmt::format("Device: {}{}{}, with {}\n", used < visible ? fmt::format("{} of ", used) : "",
                     counted(std::max<std::int64_t>(used, visible), "GPU"), describe_hosts(plan),
                     describe_group(plan));
}

std::string with_version(const char* name, const GpuLibrary& library) {
  return library.version.empty() ? name : fmt::format("{} {}", name, library.version);
}

std::string describe_libraries(const Plan& plan) {
  std::vector<std::string> parts;
  const auto add = [&](std::string part) {
    if (std::ranges::count(parts, part) == 0) parts.push_back(std::move(part));
  };
  for (const PlannedWorker& worker : plan.workers) {
    if (!worker.gpu || !worker.role.gpu) continue;
    if (!worker.role.gpu->cublas.empty()) add(with_version("cuBLASLt", worker.gpu->cublas));
    if (!worker.role.gpu->cudnn.empty()) add(with_version("cuDNN", worker.gpu->cudnn));
  }
  if (plan.uses_nccl()) add(with_version("NCCL", plan.nccl));
  for (const Gpu& gpu : plan.gpus()) add("gpurun's kernels as " + gpu.kernels);
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : ", ") + part;
  return harmless(fmt::format("Libraries: {}; driver {}for CUDA {}.{}", text,
                              plan.driver.empty() ? "" : plan.driver + " ", plan.driver_cuda / 1000,
                              plan.driver_cuda % 1000 / 10)) +
         '\n';
}

std::string describe_gpu_workers(const Plan& plan) {
  std::vector<std::vector<std::string>> rows = {
      {"rank", "device", "share", "micro-batch", "memory", "free", "data"}};
  bool graphs = true;
  for (const PlannedWorker& worker : plan.workers) {
    if (!worker.gpu || !worker.role.gpu) continue;
    graphs = worker.role.gpu->graphs;
    rows.push_back({std::to_string(rows.size() - 1), device_of(plan, worker),
                    format_count(worker.share), format_count(worker.role.micro_batch),
                    format_bytes(worker.planned_bytes), format_bytes(worker.gpu->free_bytes),
                    worker.role.gpu->resident ? "resident" : "streamed"});
  }
  return format_table(rows, "rlrrrrl") + describe_network(plan) + describe_libraries(plan) +
         fmt::format("Precision: {}{}\n", name_of(plan.precision),
                     graphs ? "" : "; kernels are launched one by one, as GPURUN_CUDA_GRAPHS is 0");
}

}  // namespace

const char* name_of(Precision precision) { return precision == Precision::tf32 ? "tf32" : "fp32"; }

std::string device_of(const Plan& plan, const PlannedWorker& worker) {
  return (plan.names_hosts ? worker.host + ": " : "") +
         (worker.gpu ? label_of(*worker.gpu) : worker.name);
}

std::string describe_devices(const Plan& plan, const std::vector<Notice>& told) {
  std::string text = describe_choice(plan);
  for (const Notice& step : plan.fallbacks) {
    if (std::ranges::count(told, step) > 0) continue;
    if (plan.reason.find(step.message) == std::string::npos) {
      text += fmt::format("fallback: {}\n", harmless(step.message));
    } else if (step.cause == "no_driver" || step.cause == "no_device") {
      continue;  // Most such hosts have no GPU, and their users need no advice on each run.
    }
    if (!step.remedy.empty()) text += fmt::format("  fix: {}\n", harmless(step.remedy));
  }
  return text;
}

std::string describe_workers(const Plan& plan) {
  if (plan.workers.front().gpu) return describe_gpu_workers(plan);
  std::vector<std::vector<std::string>> rows = {
      {"rank", "device", "threads", "share", "micro-batch", "memory"}};
  for (const PlannedWorker& worker : plan.workers) {
    rows.push_back({std::to_string(rows.size() - 1), device_of(plan, worker),
                    std::to_string(worker.role.threads), format_count(worker.share),
                    format_count(worker.role.micro_batch), format_bytes(worker.planned_bytes)});
  }
  return format_table(rows, "rlrrrr") + describe_network(plan);
}

}  // namespace gpurun
