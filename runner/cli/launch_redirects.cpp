#include "runner/cli/launch_flags.h"
#include "runner/launch/command_launch.h"
#include "runner/report/output_redirects.h"

namespace gpurun {
namespace {

constexpr int kLastRank = 1023;

/// "3" for all workers, or "0:1,1:3" by local rank.
StreamChoice read_streams(const LaunchFlags& words, std::string_view name) {
  const auto streams_of = [&](std::string_view text) {
    return flag_number(name, text, 0, 3, ": 1 is standard output, 2 standard error, 3 both");
  };
  const std::string text = words.flag(name, "0");
  if (text.find(':') == std::string::npos) return {.of_all = streams_of(text)};
  StreamChoice choice;
  for (const std::string_view item : flag_items(text)) {
    const std::size_t colon = item.find(':');
    const int local_rank = flag_number(name, item.substr(0, colon), 0, kLastRank, ", as a rank is");
    choice.by_local_rank[local_rank] =
        streams_of(colon == std::string::npos ? "" : item.substr(colon + 1));
  }
  return choice;
}

/// Commas part the texts, and two in a row are a comma within one.
std::vector<std::string> texts_of(std::string_view list) {
  std::vector<std::string> texts(1);
  while (!list.empty()) {
    const bool doubled = list.starts_with(",,");
    if (list.front() == ',' && !doubled) {
      texts.emplace_back();
    } else {
      texts.back() += list.front();
    }
    list.remove_prefix(doubled ? 2 : 1);
  }
  return texts;
}

}  // namespace

OutputRedirects read_redirects(const LaunchFlags& words, const CommandContext& context) {
  OutputRedirects output{.redirects = read_streams(words, "redirects"),
                         .tee = read_streams(words, "tee"),
                         .run_id = context.run_id,
                         .role = context.role};
  if (words.has("local-ranks-filter")) {
    const std::string list = words.flag("local-ranks-filter");
    std::set<int>& shown = output.shown.emplace();
    for (const std::string_view item : flag_items(list)) {
      shown.insert(flag_number("local-ranks-filter", item, 0, kLastRank));
    }
  }
  for (const auto& [name, stream] : {std::pair("duplicate-stdout-filters", Stream::output),
                                     std::pair("duplicate-stderr-filters", Stream::errors)}) {
    if (words.has(name)) output.filters[stream] = texts_of(words.flag(name));
  }
  if (const auto own = own_variable("TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE"); !own.empty()) {
    output.prefix = own;
  }
  if (words.flag("log-dir") != "/dev/null") output.log_dir = words.flag("log-dir");

  constexpr std::string_view kPlugIn =
      "any other is a plug-in, which runs in torchrun's own Python";
  static_cast<void>(words.choice("logs-specs", {"default"}, kPlugIn));
  output.events = words.choice("event-log-handler", {"null", "console", "dynamic_rendezvous"},
                               kPlugIn) == "console";
  return output;
}

}  // namespace gpurun
