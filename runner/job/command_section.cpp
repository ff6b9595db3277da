#include <fmt/core.h>

#include <csignal>
#include <utility>

#include "common/schema/paths.h"
#include "common/schema/scalars.h"
#include "common/text/formatting.h"
#include "runner/job/command_words.h"
#include "runner/job/sections.h"

namespace gpurun {
namespace {

using namespace schema;
using Words = std::vector<std::string>;

Type<Words> line() {
  return {label("a command line").doc,
          [](const Node& node, Words& words, Reader& reader) {
            if (!node.is_text()) return false;
            SplitCommand split = split_command(node.text);
            words = std::move(split.words);
            if (split.problem.empty()) return true;
            reader.report(node.where, fmt::format("`{}` {}", reader.key(), split.problem),
                          split.remedy);
            return true;
          },
          [](const Words& /*words*/) { return Node{}; }};
}

void check_words(const Words& words, const std::string& where, Reader& reader) {
  const std::string key = reader.key();
  if (words.empty() || words.front().empty()) {
    reader.report(where, fmt::format("`{}` names no program", key),
                  fmt::format("write it as `{}: python {}.py`", key,
                              key.ends_with("command") ? "train" : "notify"));
    return;
  }
  const std::string& first = words.front();
  if (const std::size_t equals = first.find('=');
      equals != std::string::npos && is_variable_name(first.substr(0, equals))) {
    reader.report(
        where, fmt::format("`{}` starts by setting a variable, but no shell runs it", key),
        fmt::format("move it to `env`, as in `env: {{{}: VALUE}}`", first.substr(0, equals)));
  }
  if (joined(words, "").find('\0') != std::string::npos) {
    reader.report(where, fmt::format("`{}` holds a zero byte", key), "remove it");
  }
}

}  // namespace

Type<Words> command_type() {
  return checked(either(line(), list_of(label("a word"), "a list of its words"), &Words::empty),
                 [](const Node& node, const Words& words, Reader& reader) {
                   check_words(words, node.where, reader);
                   return true;
                 });
}

void complete_command(Job& job, Reader& reader) {
  const bool runs_a_program = job.is_command() || !job.notify.empty();
  if (runs_a_program && !reader.given("workdir")) job.command.workdir = reader.folder();
  if (!job.is_command()) {
    if (job.recovery.signal == 0) return;
    reader.report(reader.place("recovery.signal"),
                  "`recovery.signal` is only for a job with `command`",
                  "remove it: the built-in trainer is told to stop without a signal");
    return;
  }
  if (!reader.given("recovery.restarts")) job.recovery.restarts = 0;
  if (!reader.given("recovery.stall_timeout")) job.recovery.stall_timeout.reset();

  const auto refuse = [&](const char* key, const char* why) {
    reader.report(reader.place(key), fmt::format("`{}` cannot hold for a `command`: {}", key, why),
                  "remove it, or set it to auto");
  };
  const ResourcesSpec& resources = job.resources;
  if (resources.device == ResourcesSpec::Device::fastest) {
    refuse("resources.device", "gpurun cannot time your program to find the fastest device");
  }
  if (resources.memory) refuse("resources.memory", "your program allocates its own memory");
  if (resources.balance != ResourcesSpec::Balance::automatic) {
    refuse("resources.balance", "your program divides its own batches");
  }
}

}  // namespace gpurun
