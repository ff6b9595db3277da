#include "runner/workload/notify.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <optional>
#include <utility>

#include "common/text/error_text.h"
#include "runner/devices/host.h"
#include "runner/job/command_words.h"
#include "runner/job/stored_job.h"
#include "runner/launch/child.h"

namespace gpurun {
namespace {

constexpr std::chrono::seconds kNotifyTimeout{60};

ProcessSpec notifier_of(const Job& job, const EndedRun& run) {
  const auto refuse = [&](std::string cause, std::string remedy) {
    return Error({Fault::invalid_job, job.experiment.places.of("notify"), std::move(cause),
                  std::move(remedy)});
  };
  ProcessSpec command;
  for (const auto& [name, value] : job.env) command.environment.push_back({name, value});
  command.environment.insert(command.environment.end(),
                             {{"GPURUN_RUN_DIR", run.folder.string()},
                              {"GPURUN_STATUS", run.status},
                              {"GPURUN_EXIT_CODE", std::to_string(run.exit_code)},
                              {"GPURUN_MIRROR", run.mirror},
                              {"PWD", job.command.workdir.string()}});
  const EnvironmentMap environment = overlay(own_environment(), command.environment);
  for (const std::string& word : job.notify) {
    command.words.push_back(expand_word(word, [&](const std::string& name) {
      if (const auto found = environment.find(name); found != environment.end())
        return found->second;
      throw refuse(fmt::format("`notify` uses ${}, which is not set", name),
                   "set it in `env`, or put the word in single quotes");
    }));
  }
  std::string& name = command.words.front();
  const std::optional<std::filesystem::path> program =
      name.find('/') == std::string::npos ? find_program({name}) : job.command.workdir / name;
  if (!program || ::access(program->c_str(), X_OK) != 0) {
    throw refuse(fmt::format("`notify` names {}, which is no program here", name),
                 "name one in PATH, or by its path from the job file's folder; a script needs "
                 "`chmod +x`");
  }
  name = program->string();
  return command;
}

}  // namespace

void check_notify(const Job& job) {
  if (!job.notify.empty()) static_cast<void>(notifier_of(job, {}));
}

void notify(const Job& job, const EndedRun& run, Console& console) {
  if (job.notify.empty()) return;
  std::string failure;
  try {
    const CapturedOutput ended =
        run_and_capture(notifier_of(job, run), kNotifyTimeout, {}, job.command.workdir);
    for (const std::string& said : {ended.output, ended.errors}) {
      if (!said.empty()) console.print(without_secrets(said, job) + '\n');
    }
    if (ended.code == 0) return;
    failure = ended.code ? fmt::format("it ended with exit code {}", *ended.code)
                         : fmt::format("it was killed after {} s", kNotifyTimeout.count());
  } catch (const Error& error) {
    failure = with_place(error.diagnoses().front());
  }
  console.warn({.cause = "notify_failed",
                .message = "`notify` has failed: " + failure,
                .remedy = "try it by hand; the run itself is not affected"});
}

}  // namespace gpurun
