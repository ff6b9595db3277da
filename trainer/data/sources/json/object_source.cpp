#include "trainer/data/sources/json/object_source.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/scanning.h"

namespace gpurun {
namespace {

/// The parser's complaint, without its code, its own count of lines and its copy of the text.
std::string complaint_of(const Json::exception& error) {
  std::string_view text = error.what();
  text = text.substr(0, text.find("; last read"));
  const std::size_t dash = text.find(" - ");
  constexpr std::size_t kLongest = 160;
  return std::string(
      text.substr(dash == std::string_view::npos ? text.find(' ') + 1 : dash + 3, kLongest));
}

}  // namespace

Json parse_row(std::string_view text, const std::string& file, std::int64_t line) {
  constexpr std::int64_t kMostValues = 1'000'000;
  constexpr const char* kMend = "mend the row, or remove it";
  const auto where = [&] { return fmt::format("{}:{}", file, line); };
  if (!json_is_bounded(text, kMostValues))
    refuse_data(where(), "this row has too many values, or is nested too deeply", kJsonForms);
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    line += std::ranges::count(text.substr(0, std::max<std::size_t>(error.byte, 1) - 1), '\n');
    const bool only_opens = text.find_first_not_of("{ \t\r\n") == std::string_view::npos;
    refuse_data(
        where(), "this is not valid JSON: " + complaint_of(error),
        only_opens ? "put each object on one line, or end the file's name in .json" : kMend);
  } catch (const Json::exception& error) {
    refuse_data(where(), "this JSON cannot be read: " + complaint_of(error), kMend);
  }
}

bool ObjectSource::next(Json& row) {
  const std::optional<std::string_view> text = next_text();
  if (text) row = parse_row(*text, name(), line());
  return text.has_value();
}

std::string ObjectSource::where() const { return fmt::format("{}:{}", name(), line()); }

std::string_view ObjectSource::with_finite_numbers(std::string_view text) {
  if (text.find("NaN") == std::string_view::npos && text.find("Infinity") == std::string_view::npos)
    return text;
  mended_.clear();
  for (bool quoted = false; !text.empty();) {
    if (!quoted && (take(text, "NaN") || take(text, "-NaN"))) {
      mended_ += "null";
    } else if (!quoted && take(text, "Infinity")) {
      mended_ += R"("inf")";
    } else if (!quoted && take(text, "-Infinity")) {
      mended_ += R"("-inf")";
    } else {
      const std::string_view piece = text.substr(0, quoted && text.front() == '\\' ? 2 : 1);
      if (piece == "\"") quoted = !quoted;
      mended_ += piece;
      text.remove_prefix(piece.size());
    }
  }
  return mended_;
}

}  // namespace gpurun
