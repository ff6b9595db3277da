#include "runner/report/page/document.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "common/core/error.h"
#include "common/core/units.h"
#include "common/core/version.h"
#include "common/schema/emit.h"
#include "common/schema/parse.h"
#include "common/text/formatting.h"
#include "runner/devices/system_file.h"
#include "runner/job/stored_job.h"
#include "runner/runs/json_view.h"
#include "runner/runs/stored_summary.h"

namespace gpurun::page {
namespace {

constexpr std::size_t kMostEvents = 200;

/// Messages put keys and commands between backticks.
Html prose(std::string_view text) {
  const std::size_t open = text.find('`');
  const std::size_t close = open == std::string_view::npos ? open : text.find('`', open + 1);
  if (close == std::string_view::npos) return text;
  return html("{}<code>{}</code>", text.substr(0, open), text.substr(open + 1, close - open - 1)) +
         prose(text.substr(close + 1));
}

/// What the overview says of the events, as a link to them.
Html flags_of(const std::vector<Event>& events) {
  Html flags;
  for (const char* kind : {"error", "fallback", "restart", "warning"}) {
    const auto count = std::ranges::count(events, kind, &Event::kind);
    if (count > 0)
      flags += html("<a class='flag {}' href='#events'>{}</a>", kind, pluralize(count, kind));
  }
  return flags;
}

Html list_events(const std::vector<Event>& events) {
  Html items;
  for (std::size_t i = 0; i < std::min(events.size(), kMostEvents); ++i) {
    const Event& event = events[i];
    const Html remedy = event.remedy.empty() ? Html()
                                             : html("<small>{}: {}</small>",
                                                    event.kind == "note" ? "To change this" : "Fix",
                                                    prose(event.remedy));
    items += html("<li><span class='flag {}'>{}</span><p>{}{}</p></li>\n", event.kind,
                  capitalised(event.kind), prose(event.message), remedy);
  }
  if (events.size() > kMostEvents)
    items += html("<li><span></span><p>and {} more</p></li>", events.size() - kMostEvents);
  const bool calm = std::ranges::count(events, "note", &Event::kind) == std::ssize(events);
  if (calm)
    items =
        html(
            "<li><span class='flag calm'>None</span><p>No fallback, restart or warning.</p></li>") +
        items;
  return section("events", "Fallbacks, restarts and warnings", "",
                 card("", "", html("<ul class='events'>{}</ul>", items)));
}

/// A job that an earlier release stored has the values of `env` in it.
std::string public_job(const std::filesystem::path& file) {
  std::string text = read_file_or_empty(file);
  try {
    schema::Node document = schema::parse(text, {});
    return hide_env(document).empty() ? text : schema::to_yaml(document);
  } catch (const Error&) {
    return "";
  }
}

Html show_job(const std::string& text) {
  Html lines;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const std::size_t colon = line.find(':');
    const bool keyed = colon != std::string_view::npos && colon < line.find_first_of("\"[{");
    const std::size_t key = keyed ? colon + 1 : 0;
    lines += html("<span>{}</span>{}\n", line.substr(0, key), line.substr(key));
  }
  if (lines.empty()) return {};
  return section("job", "Job", "With every default filled in, as job.yaml has it.",
                 card("", "", html("<pre>{}</pre>", lines)));
}

std::string local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S %Z",
                                     ::localtime_r(&now, &parts))};
}

}  // namespace

std::vector<Event> events_in(const JsonView& summary) {
  std::vector<Event> events;
  for (const auto& [key, kind] :
       {std::pair{"fallbacks", "fallback"}, {"warnings", "warning"}, {"notices", "note"}}) {
    for (const JsonView& notice : summary[key].items()) {
      events.push_back({notice["cause"].text() == "restarted" ? "restart" : kind,
                        notice["message"].text(), notice["remedy"].text()});
    }
  }
  return events;
}

Html error_box(const JsonView& error) {
  if (!error.given()) return {};
  const std::string message = error["message"].text();
  const std::size_t end = std::min(message.find('\n'), message.size());
  Html box = html("<strong>{}</strong>", message.substr(0, end));
  if (end + 1 < message.size()) box += html("<pre>{}</pre>", message.substr(end + 1));
  if (const std::string remedy = error["remedy"].text(); !remedy.empty())
    box += html("<p>Fix: {}</p>", prose(remedy));
  return html("<div class='failure' role='alert'>{}</div>", box);
}

std::string document_of(const Page& page) {
  const bool live = is_under_way(page.status);
  return html(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
{0}<link rel="icon" href="data:,">
<title>{1} · {2} · gpurun</title>
<style>{3}</style>
</head>
<body><main>
<header>
<p class="place"><b>gpurun</b><span>{4}</span></p>
<div class="title"><h1>{1}</h1>{5}{6}</div>
{7}
</header>
{8}{9}{10}<footer>Written by gpurun {11} at {12}.{13}</footer>
</main></body>
</html>
)",
              live ? html("<meta http-equiv='refresh' content='5'>\n") : Html(), page.name,
              page.status, style_sheet(), display_path(page.folder).string(),
              status_pill(page.status), flags_of(page.events), page.overview, page.sections,
              list_events(page.events), show_job(public_job(page.folder / "job.yaml")), version(),
              local_time(), live ? " The page reloads while the run is live." : "")
      .markup();
}

}  // namespace gpurun::page
