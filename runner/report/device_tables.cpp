#include "runner/report/device_tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "common/core/subnet.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/devices/versions.h"
#include "runner/launch/trainer_launch.h"

namespace gpurun {
namespace {

/// " on n1, n2"
std::string describe_hosts(const Plan& plan) {
  if (!plan.names_hosts) return "";
  std::vector<std::string> names;
  names.reserve(plan.hosts.size());
  for (const PlannedHost& host : plan.hosts) names.push_back(host.name);
  return " on " + escape(list_names(names));
}

/// Nothing for one host. `launcher` is empty where the agents start the workers.
std::string describe_network(const Plan& plan, const std::string& launcher) {
  if (plan.hosts.size() == 1) return "";
  const NetworkInterface& interface = plan.hosts.front().interface;
  return fmt::format("Network: {} ({}){}\n", escape(interface.name),
                     Subnet{interface.address, interface.prefix}.text(),
                     launcher.empty() ? "" : "; " + launcher + " starts the workers");
}

std::string with_version(const char* name, const GpuLibrary& library) {
  return library.version.empty() ? name : fmt::format("{} {}", name, library.version);
}

/// "cuBLASLt 13.1.0, cuDNN 9.19.0, gpurun's kernels as portable PTX", with `common` before the
/// last.
std::string describe_path(const Gpu& gpu, const GpuRole& role, const std::string& common) {
  return (role.cublas.empty() ? "" : with_version("cuBLASLt", gpu.cublas) + ", ") +
         (role.cudnn.empty() ? "" : with_version("cuDNN", gpu.cudnn) + ", ") + common +
         "gpurun's kernels as " + gpu.kernels;
}

/// One line, or where the workers' GPUs differ in what they run, one more for each kind.
std::string describe_libraries(const Plan& plan) {
  const std::string nccl = plan.uses_nccl() ? with_version("NCCL", plan.nccl) : "";
  std::map<std::string, std::vector<std::size_t>> ranks_by_path;
  std::string all;
  for (std::size_t rank = 0; rank < plan.workers.size(); ++rank) {
    const PlannedWorker& worker = plan.workers[rank];
    if (!worker.gpu || !worker.role.gpu) continue;
    ranks_by_path[describe_path(*worker.gpu, *worker.role.gpu, "")].push_back(rank);
    all = describe_path(*worker.gpu, *worker.role.gpu, nccl.empty() ? "" : nccl + ", ");
  }
  const bool differ = ranks_by_path.size() > 1;
  if (differ) all = (nccl.empty() ? "" : nccl + ", and ") + "each GPU's own";
  std::string text = escape(fmt::format("Libraries: {}; driver {}for CUDA {}", all,
                                        plan.driver.empty() ? "" : plan.driver + " ",
                                        format_cuda(plan.driver_cuda))) +
                     '\n';
  if (!differ) return text;
  for (const auto& [path, ranks] : ranks_by_path) {
    text += fmt::format("  rank{} {}: {}\n", ranks.size() > 1 ? "s" : "", fmt::join(ranks, ", "),
                        escape(path));
  }
  return text;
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
  // A driver without graphs has been told of among the fallbacks.
  graphs |= std::ranges::count(plan.fallbacks, "graphs_unavailable", &Notice::cause) > 0;
  return format_table(rows, "rlrrrrl") + describe_network(plan, launcher_of(plan)) +
         describe_libraries(plan) +
         fmt::format("Precision: {}{}\n", name_of(plan.precision),
                     graphs ? "" : "; kernels are launched one by one, as GPURUN_CUDA_GRAPHS is 0");
}

}  // namespace

std::string device_of(const Plan& plan, const PlannedWorker& worker) {
  return (plan.names_hosts ? worker.host + ": " : "") +
         (worker.gpu ? label_of(*worker.gpu) : worker.name);
}

std::string describe_choice(const Plan& plan, std::int64_t gpus, std::string_view link) {
  const std::string group = fmt::format("{}, with {}{}", describe_hosts(plan),
                                        pluralize(std::ssize(plan.workers), "worker"), link);
  if (gpus == 0) return fmt::format("Device: the CPU{}; {}\n", group, escape(plan.reason));
  std::int64_t visible = 0;
  for (const PlannedHost& host : plan.hosts) visible += host.visible_gpus;
  return fmt::format("Device: {}{}{}\n", gpus < visible ? fmt::format("{} of ", gpus) : "",
                     pluralize(std::max(gpus, visible), "GPU"), group);
}

std::string describe_devices(const Plan& plan, const std::vector<Notice>& told) {
  constexpr std::array kAllReduceModes = {" over NCCL", " over NCCL without peer-to-peer copies",
                                          " over NCCL without peer-to-peer copies or shared memory",
                                          " over MPI"};
  std::string link =
      plan.workers.size() > 1 ? kAllReduceModes.at(static_cast<std::size_t>(plan.all_reduce)) : "";
  if (plan.communicator() == "shared_memory") link = " over shared memory";
  if (plan.precision == Precision::bf16 && plan.gpus().empty()) link = " in bf16" + link;
  if (plan.bf16_gradients) link += ", which exchange gradients in bf16";
  return describe_choice(plan, std::ssize(plan.gpus()), link) + describe_fallbacks(plan, told);
}

std::string describe_fallbacks(const Plan& plan, const std::vector<Notice>& told) {
  std::string text;
  for (const Notice& step : plan.fallbacks) {
    if (std::ranges::count(told, step) > 0) continue;
    if (plan.reason.find(step.message) == std::string::npos) {
      text += fmt::format("fallback: {}\n", escape(step.message));
    } else if (step.cause == "no_driver" || step.cause == "no_device") {
      continue;  // Most such hosts have no GPU, and their users need no advice on each run.
    }
    if (!step.remedy.empty()) text += fmt::format("  fix: {}\n", escape(step.remedy));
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
  return format_table(rows, "rlrrrr") + describe_network(plan, launcher_of(plan));
}

std::string describe_command_devices(const CommandPlan& plan, const std::vector<Notice>& told) {
  return describe_choice(plan, std::ssize(plan.given_gpus())) + describe_fallbacks(plan, told);
}

std::string describe_given_gpus(const CommandPlan& plan) {
  std::vector<std::vector<std::string>> rows;
  for (std::size_t i = 0; i < plan.hosts.size(); ++i) {
    const PlannedHost& host = plan.hosts[i];
    const std::string place = plan.names_hosts ? host.name + ": " : "";
    for (const Gpu& gpu : plan.devices[i].gpus) {
      rows.push_back({fmt::format("{}cuda:{}", place, &gpu - plan.devices[i].gpus.data()),
                      label_of(gpu),
                      gpu.free_bytes > 0 ? format_bytes(gpu.free_bytes) + " free" : ""});
    }
  }
  return (rows.empty() ? "" : format_table(rows, "llr")) + describe_network(plan, "");
}

}  // namespace gpurun
