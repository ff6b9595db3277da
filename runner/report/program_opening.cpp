#include <fmt/core.h>

#include <algorithm>

#include "runner/plan/gpu_choice.h"
#include "runner/plan/host_notices.h"
#include "runner/report/devices.h"
#include "runner/report/opening.h"
#include "runner/report/program_summary.h"
#include "runner/report/text.h"
#include "trainer/core/subnet.h"
#include "trainer/core/units.h"

namespace gpurun {
namespace {

std::string describe_programs(const CheckedPlan& plan) {
  const bool differ =
      std::ranges::count(plan.programs, plan.programs.front()) < std::ssize(plan.programs);
  HostNotices programs(differ);
  for (std::size_t i = 0; i < plan.hosts.size(); ++i) {
    programs.add(plan.hosts[i].name, Notice{.message = plan.programs[i]});
  }
  std::vector<Notice> lines;
  programs.append_to(lines);
  std::string text;
  for (const Notice& line : lines) text += harmless("Program: " + line.message) + '\n';
  return text;
}

std::string describe_hosts(const ProgramPlan& plan) {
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
  std::string text = rows.empty() ? "" : format_table(rows, "llr");
  if (plan.hosts.size() > 1) {
    const Interface& interface = plan.hosts.front().interface;
    text += fmt::format("Network: {} ({})\n", harmless(interface.name),
                        Subnet{interface.address, interface.prefix}.text());
  }
  return text;
}

}  // namespace

std::string describe_command(const Job& job) {
  std::string text;
  for (const std::string& word : job.command.words) {
    text += (text.empty() ? "" : " ") + shell_word(word);
  }
  return text;
}

std::string describe_program_devices(const ProgramPlan& plan, const std::vector<Notice>& told) {
  std::vector<std::string> names;
  std::int64_t used = 0;
  std::int64_t visible = 0;
  for (std::size_t i = 0; i < plan.hosts.size(); ++i) {
    names.push_back(plan.hosts[i].name);
    used += std::ssize(plan.devices[i].gpus);
    visible += plan.hosts[i].visible_gpus;
  }
  const std::string group =
      fmt::format("{}, with {}", plan.names_hosts ? " on " + list_hosts(names) : "",
                  counted(std::ssize(plan.workers), "worker"));
  const std::string choice =
      used == 0 ? fmt::format("the CPU{}; {}", group, plan.reason)
                : fmt::format("{}{}{}", used < visible ? fmt::format("{} of ", used) : "",
                              counted(std::max(used, visible), "GPU"), group);
  return harmless("Device: " + choice) + '\n' + describe_fallbacks(plan, told);
}

std::string describe_program_plan(const Job& job, const CheckedPlan& plan,
                                  const std::vector<Notice>& told) {
  return harmless("Command: " + describe_command(job)) + '\n' + describe_programs(plan) +
         describe_program_devices(plan, told) + describe_hosts(plan) + describe_notices(plan, {});
}

}  // namespace gpurun
