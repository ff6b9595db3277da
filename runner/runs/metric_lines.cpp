#include "runner/runs/metric_lines.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace gpurun {
namespace {

constexpr std::size_t kMostKinds = 32;

/// A line's split and its number of keys, found without the cost of parsing it.
std::string kind_of(std::string_view line) {
  constexpr std::string_view kKey = "\"split\"";
  std::string kind = std::to_string(std::ranges::count(line, ':'));
  if (const std::size_t key = line.find(kKey); key != std::string_view::npos) {
    line.remove_prefix(key + kKey.size());
    kind += line.substr(0, line.find_first_of(",}"));
  }
  return kind;
}

std::string with_nulls(std::string line) {
  for (const std::string_view word : {"NaN", "-Infinity", "Infinity"}) {
    for (std::size_t at = 0; (at = line.find(word, at)) != std::string::npos;) {
      line.replace(at, word.size(), "null");
    }
  }
  return line;
}

using Line = std::pair<std::size_t, std::string>;  ///< Its number, and its text.

/// Every `stride`th line of one kind, and the last.
struct Sample {
  std::vector<Line> kept;
  Line last;
  std::size_t seen = 0;
  std::size_t stride = 1;

  void add(std::size_t number, const std::string& text, std::size_t most) {
    last.first = number;
    last.second = text;
    if (seen++ % stride == 0) kept.push_back(last);
    if (kept.size() <= most) return;
    for (std::size_t i = 1; 2 * i < kept.size(); ++i) kept[i] = std::move(kept[2 * i]);
    kept.resize((kept.size() + 1) / 2);
    stride *= 2;
  }
};

}  // namespace

std::vector<JsonView> read_metric_lines(const std::filesystem::path& file, std::size_t most) {
  std::map<std::string, Sample> samples;
  std::ifstream stream(file);
  std::size_t number = 0;
  for (std::string text; std::getline(stream, text); ++number) {
    // One without its end is still being written.
    if (text.find('}') == std::string::npos) continue;
    const std::string kind = kind_of(text);
    samples[samples.size() < kMostKinds || samples.contains(kind) ? kind : ""].add(number, text,
                                                                                   most);
  }
  std::map<std::size_t, std::string> chosen;
  for (const auto& [kind, sample] : samples) {
    chosen.insert(sample.kept.begin(), sample.kept.end());
    chosen.insert(sample.last);
  }
  std::vector<JsonView> lines;
  for (const auto& [place, text] : chosen) {
    JsonView line = JsonView::parse(text);
    if (!line.given()) line = JsonView::parse(with_nulls(text));
    if (!line.members().empty()) lines.push_back(std::move(line));
  }
  return lines;
}

std::string split_of(const JsonView& line) {
  return line["split"].given() ? line["split"].text() : "train";
}

}  // namespace gpurun
