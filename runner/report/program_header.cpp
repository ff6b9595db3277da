#include "runner/report/program_header.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/subnet.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "common/text/lists.h"
#include "common/text/shell_quote.h"
#include "runner/job/command_secrets.h"
#include "runner/launch/snapshot/snapshot.h"
#include "runner/plan/host_notices.h"
#include "runner/report/devices.h"
#include "runner/report/run_header.h"

namespace gpurun {
namespace {

std::string describe_programs(const CheckedPlan& plan) {
  const bool differ =
      std::ranges::count(plan.programs, plan.programs.front()) < std::ssize(plan.programs);
  HostNotices programs(differ);
  for (std::size_t i = 0; i < plan.hosts.size(); ++i) {
    programs.add(plan.hosts[i].name, Notice{.message = plan.programs[i]});
  }
  std::string text;
  for (const Notice& line : programs.all()) text += escape("Program: " + line.message) + '\n';
  return text;
}

std::string describe_snapshot(const Snapshot& snapshot) {
  if (snapshot.folder().empty()) return "";
  std::string text = "Code: as copied to " + shown(snapshot.folder()).string();
  if (const std::optional<GitState> git = snapshot.git()) {
    text += fmt::format(", from commit {:.12}{}", git->commit, git->dirty ? " with changes" : "");
  }
  return escape(text) + '\n';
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
    text += fmt::format("Network: {} ({})\n", escape(interface.name),
                        Subnet{interface.address, interface.prefix}.text());
  }
  return text;
}

}  // namespace

std::string describe_program_devices(const ProgramPlan& plan, const std::vector<Notice>& told) {
  std::int64_t gpus = 0;
  for (const ProgramHost& host : plan.devices) gpus += std::ssize(host.gpus);
  return describe_choice(plan, gpus) + describe_fallbacks(plan, told);
}

std::string describe_program_plan(const Job& job, const CheckedPlan& plan,
                                  const std::vector<Notice>& told) {
  return escape("Command: " + joined(masked_words(job.command.words), " ", shell_quote)) + '\n' +
         describe_programs(plan) + describe_snapshot(Snapshot(job.command.snapshot)) +
         describe_program_devices(plan, told) + describe_hosts(plan) +
         describe_notices(plan.notices);
}

}  // namespace gpurun
