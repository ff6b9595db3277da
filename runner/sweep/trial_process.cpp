#include "runner/sweep/trial_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <utility>

#include "common/core/descriptor.h"
#include "common/core/error.h"
#include "runner/launch/executables.h"
#include "runner/runs/run_files.h"
#include "runner/runs/stored_summary.h"
#include "runner/supervise/exit_text.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

fs::file_time_type summary_time(const TrialFiles& files) {
  std::error_code ignored;
  return fs::last_write_time(files.run / run_files::kSummary, ignored);
}

bool is_stop_code(int code) {
  return code == 128 + SIGINT || code == 128 + SIGTERM || code == 128 + SIGHUP ||
         code == 128 + SIGUSR1 || code == 128 + SIGQUIT;
}

}  // namespace

TrialProcess::TrialProcess(TrialFiles files, const std::vector<std::string>& options,
                           std::vector<EnvVariable> environment)
    : files_(std::move(files)), summary_before_(summary_time(files_)) {
  std::error_code ignored;  // Opening the log will fail too.
  fs::create_directories(files_.log.parent_path(), ignored);
  const Descriptor log(::open(files_.log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!log) throw_errno(files_.log.string(), "create the file");
  log_start_ = ::lseek(log.get(), 0, SEEK_END);
  const Descriptor nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  ProcessSpec command{.words = {this_program().string(), "run", files_.job.string(), "--output",
                                files_.run.string()},
                      .environment = std::move(environment)};
  command.words.insert(command.words.end(), options.begin(), options.end());
  child_.emplace(
      command,
      Child::Options{
          .input = nothing.get(), .output = log.get(), .errors = log.get(), .own_group = true});
}

void TrialProcess::signal(int number) const { ::kill(child_->pid(), number); }

std::optional<TrialResult> TrialProcess::news() {
  const fs::file_time_type time = summary_time(files_);
  if (std::exchange(summary_seen_, time) == time) return std::nullopt;
  return read_trial_result(files_.run);
}

std::optional<TrialProcess::End> TrialProcess::end() {
  const std::optional<ExitStatus> status = child_->status();
  if (!status) return std::nullopt;
  End end{.result = read_trial_result(files_.run)};
  TrialResult& result = end.result;
  const bool concluded = status->signal == 0 && summary_time(files_) != summary_before_ &&
                         !result.status.empty() && !is_under_way(result.status);
  if (!concluded && (status->shell_code() != 0 || result.status != "finished")) {
    // It was refused, stopped or killed before it could sum up, so the summary is an earlier one.
    result = {.status = "stopped", .steps = result.steps};
    if (!is_stop_code(status->shell_code())) {
      result.status = "failed";
      result.error = error_from_log(*status);
    }
  }
  if (const std::optional<Notice>& error = result.error) {
    const Fault fault = fault_named(error->cause);
    end.blames_slot = fault == Fault::missing_resource || fault == Fault::device_fault ||
                      error->cause == "host_lost";
  }
  return end;
}

Notice TrialProcess::error_from_log(const ExitStatus& status) const {
  if (status.signal != 0) {
    return {.cause = std::string(name_of(Fault::peer_lost)),
            .message = "its gpurun was killed by " + signal_name(status.signal),
            .remedy = "run the job again, which resumes it"};
  }
  Fault fault = Fault::system;
  for (const Fault known : {Fault::invalid_job, Fault::missing_resource}) {
    if (status.code == exit_code(known)) fault = known;
  }
  Notice error{.cause = std::string(name_of(fault))};
  constexpr std::string_view kError = "error: ";
  constexpr std::string_view kFix = "  fix: ";
  std::ifstream log(files_.log);
  log.seekg(log_start_);
  for (std::string line; std::getline(log, line);) {
    if (!error.message.empty()) {
      if (line.starts_with(kFix)) error.remedy = line.substr(kFix.size());
      break;
    }
    if (line.starts_with(kError)) error.message = line.substr(kError.size());
  }
  if (error.message.empty()) error.message = fmt::format("exit code {}", status.code);
  return error;
}

}  // namespace gpurun
