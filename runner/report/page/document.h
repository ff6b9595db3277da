#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runner/report/page/html.h"
#include "runner/runs/json_view.h"

// What the pages of runs and of sweeps have in common.
namespace gpurun::page {

/// Something that befell a run.
struct Event {
  std::string kind;  ///< "error", "fallback", "restart", "warning" or "note"
  std::string message;
  std::string remedy;
};

struct Page {
  std::filesystem::path folder;
  std::string name;
  std::string status;
  Html overview;
  Html sections;
  std::vector<Event> events;
};

/// A summary's fallbacks, restarts, warnings and notices.
[[nodiscard]] std::vector<Event> events_in(const JsonView& summary);
[[nodiscard]] Html error_box(const JsonView& error);

[[nodiscard]] Page sweep_page(const std::filesystem::path& folder);

/// The whole file: the page's own parts, its events, and the folder's job.yaml.
[[nodiscard]] std::string document_of(const Page& page);

[[nodiscard]] Html style_sheet();

}  // namespace gpurun::page
