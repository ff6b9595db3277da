#include "runner/report/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "common/core/json.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/report/device_tables.h"
#include "runner/runs/json_text.h"

namespace gpurun {
namespace {

constexpr double kMicroseconds = 1e6;

std::int64_t steps_in(const std::vector<Span>& spans) {
  return spans.empty() ? 0 : spans.back().step - spans.front().step + 1;
}

std::string title_of(const Plan& plan, std::size_t rank) {
  return fmt::format("Rank {} on {}", rank, device_of(plan, plan.workers.at(rank)));
}

Json event(const std::string& name, std::size_t rank, double start, double end) {
  return {{"name", name},
          {"ph", "X"},
          {"pid", rank},
          {"tid", 0},
          {"ts", start * kMicroseconds},
          {"dur", (end - start) * kMicroseconds}};
}

}  // namespace

std::string profile_table(const std::vector<Span>& spans, std::size_t most) {
  struct Sum {
    std::string name;
    std::string method;
    std::int64_t calls = 0;
    double seconds = 0;
    double flops = 0;
  };
  std::map<std::pair<std::string, std::string>, Sum> by_name;
  double all = 0;
  for (const Span& span : spans) {
    Sum& sum = by_name[{span.name, span.method}];
    sum = {span.name, span.method, sum.calls + 1, sum.seconds + span.seconds,
           sum.flops + span.flops};
    all += span.seconds;
  }
  std::vector<Sum> sums;
  sums.reserve(by_name.size());
  for (auto& entry : by_name) sums.push_back(std::move(entry.second));
  std::ranges::stable_sort(sums, std::greater<>(), &Sum::seconds);
  sums.resize(std::min(sums.size(), most));

  std::vector<std::vector<std::string>> rows = {
      {"operation", "calls", "us/step", "share", "GFLOP/s"}};
  const auto steps = static_cast<double>(steps_in(spans));
  for (const Sum& sum : sums) {
    rows.push_back({sum.name, format_count(sum.calls),
                    fmt::format("{:.1f}", sum.seconds * kMicroseconds / steps),
                    fmt::format("{:.1f}%", 100 * sum.seconds / all),
                    sum.flops > 0 && sum.seconds > 0
                        ? fmt::format("{:.1f}", sum.flops / sum.seconds / 1e9)
                        : ""});
  }
  if (std::ranges::all_of(sums, &std::string::empty, &Sum::method))
    return format_table(rows, "lrrrr");
  rows.front().emplace_back("method");
  for (std::size_t i = 0; i < sums.size(); ++i) rows[i + 1].push_back(escape(sums[i].method));
  return format_table(rows, "lrrrrl");
}

std::string profile_text(const Plan& plan, const std::vector<TrainingOutcome>& outcomes) {
  std::string text;
  for (std::size_t rank = 0; rank < outcomes.size(); ++rank) {
    const std::vector<Span>& spans = outcomes[rank].profile;
    text += fmt::format("{}{}, over {}\n{}", rank > 0 ? "\n" : "", escape(title_of(plan, rank)),
                        pluralize(steps_in(spans), "step"), profile_table(spans));
  }
  return text;
}

std::string profile_trace(const Plan& plan, const std::vector<TrainingOutcome>& outcomes) {
  Json events = Json::array();
  for (std::size_t rank = 0; rank < outcomes.size(); ++rank) {
    events.push_back({{"name", "process_name"},
                      {"ph", "M"},
                      {"pid", rank},
                      {"args", {{"name", title_of(plan, rank)}}}});
    const std::vector<Span>& spans = outcomes[rank].profile;
    for (auto first = spans.begin(); first != spans.end();) {
      const auto end = std::find_if(first, spans.end(),
                                    [&](const Span& span) { return span.step != first->step; });
      const Span& last = *std::prev(end);
      events.push_back(event(fmt::format("step {}", first->step), rank, first->start,
                             last.start + last.seconds));
      for (; first != end; ++first) {
        events.push_back(event(first->name, rank, first->start, first->start + first->seconds));
        if (!first->method.empty()) events.back()["args"] = {{"method", first->method}};
      }
    }
  }
  return json_text({{"traceEvents", events}}, -1);
}

}  // namespace gpurun
