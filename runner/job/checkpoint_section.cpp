#include "runner/job/checkpoint_section.h"

#include <fmt/core.h>

#include <cmath>

#include "common/schema/scalars.h"
#include "common/schema/section.h"

namespace gpurun {
namespace {

using namespace schema;
using Every = CheckpointSpec::Every;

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
  const auto time = duration(std::chrono::milliseconds(1), std::chrono::days(7));
  Manual manual = label("`auto`, a duration, `N steps` or `N epochs`").manual;
  manual.remedy = "write it with its unit, as in `30s`, `5m`, `200 steps` or `1 epoch`";
  return {manual,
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

}  // namespace

Type<CheckpointSpec> checkpoint_section() {
  return Section<CheckpointSpec>()
      .key("every", &CheckpointSpec::every, interval(),
           "How often the run is saved. `auto` is every 30 seconds, or as much less often as keeps "
           "saving within 2% of the time. It is also saved when it stops or ends.")
      .key("keep", &CheckpointSpec::keep, whole(1, 1'000'000),
           "How many checkpoints stay on disk. With two, a damaged one costs little.")
      .type("`checkpoint`");
}

}  // namespace gpurun
