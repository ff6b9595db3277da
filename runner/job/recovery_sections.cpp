#include <fmt/core.h>

#include <cmath>
#include <csignal>

#include "common/schema/scalars.h"
#include "common/schema/section.h"
#include "runner/job/mirror_key.h"
#include "runner/job/sections.h"

// The sections `checkpoint` and `recovery`.
namespace gpurun {
namespace {

using namespace schema;
using namespace std::chrono_literals;
using Every = CheckpointSpec::Every;

/// In milliseconds this still fits the `int` that poll(2) takes.
constexpr std::chrono::days kLongestWait{7};

/// The count in "200 steps" or "1 epoch"; 0 if the text is no such thing.
std::int64_t count_of(std::string_view text, std::string_view unit) {
  if (text.ends_with('s')) text.remove_suffix(1);
  if (!text.ends_with(unit)) return 0;
  text.remove_suffix(unit.size());
  while (text.ends_with(' ')) text.remove_suffix(1);
  const double count = parse_number(text).value_or(0);
  return count >= 1 && count <= 1e9 && count == std::floor(count) ? static_cast<std::int64_t>(count)
                                                                  : 0;
}

Type<Every> interval() {
  const auto time = duration(1ms, kLongestWait);
  TypeDoc doc = label("`auto`, a duration, `N steps` or `N epochs`").doc;
  doc.remedy = "write it with its unit, as in `30s`, `5m`, `200 steps` or `1 epoch`";
  return {doc,
          [time](const Node& node, Every& every, Reader& reader) {
            every = {.time = {},
                     .steps = count_of(node.text, "step"),
                     .epochs = count_of(node.text, "epoch")};
            return node.text == "auto" || every.steps > 0 || every.epochs > 0 ||
                   time.read(node, every.time, reader);
          },
          [time](const Every& every) {
            if (every == Every{}) return Node::string("auto");
            const std::int64_t count = every.steps + every.epochs;
            if (count == 0) return time.write(every.time);
            return Node::string(fmt::format("{} {}{}", count, every.steps > 0 ? "step" : "epoch",
                                            count > 1 ? "s" : ""));
          }};
}

Type<int> signal_type() {
  const std::vector<std::pair<std::string, int>> signals = {
      {"auto", 0},        {"SIGTERM", SIGTERM}, {"SIGINT", SIGINT},
      {"SIGHUP", SIGHUP}, {"SIGUSR1", SIGUSR1}, {"SIGUSR2", SIGUSR2}};
  Type<int> type = choice(signals);
  type.read = [signals](const Node& node, int& signal, Reader& /*reader*/) {
    const std::string text = lowercase(node.text);
    for (const auto& [name, number] : signals) {
      if (lowercase(name) != text && lowercase(name) != "sig" + text) continue;
      signal = number;
      return true;
    }
    return false;
  };
  return unless_empty(type);
}

}  // namespace

Type<CheckpointSpec> checkpoint_section() {
  return Section<CheckpointSpec>()
      .key("every", &CheckpointSpec::every, interval(),
           "How often the run is saved. `auto` is every 30 seconds, or as much less often as keeps "
           "saving within 2% of the time. It is also saved when it stops or ends.")
      .key("keep", &CheckpointSpec::keep, whole(1, 1'000'000),
           "How many checkpoints stay on disk. With two, a damaged one costs little.")
      .key("mirror", &CheckpointSpec::mirror, mirror_type(),
           "A folder, or an rclone remote such as `store:bucket/runs`, to copy checkpoints and "
           "results to. A run whose folder is gone resumes from there.")
      .by_default("`none`")
      .type("`checkpoint`");
}

Type<RecoverySpec> recovery_section() {
  using R = RecoverySpec;
  return Section<R>()
      .key("restarts", &R::restarts, whole(0, 1000),
           "How often in a row the workers are started again after a crash, a hang or a lost GPU, "
           "without a newer checkpoint in between.")
      .by_default("`3`; for a `command`, `0`")
      .key("stall_timeout", &R::stall_timeout, word_or("none", duration(1s, kLongestWait)),
           "How long a worker may give no sign of life. A slow step still gives signs. A `command` "
           "gives them by the output of any of its workers.")
      .by_default("`1m`; for a `command`, `none`")
      .key("grace", &R::grace, duration(0s, kLongestWait),
           "How long workers have to save after a stop signal, before they are killed.")
      .key("rejoin", &R::rejoin, word_or("none", duration(1s, kLongestWait)),
           "How soon a host or GPU that was dropped is tried again.")
      .key("signal", &R::signal, signal_type(), "What a `command` is sent when it is to stop.")
      .by_default("`auto`: the signal that gpurun got")
      .type("`recovery`");
}

}  // namespace gpurun
