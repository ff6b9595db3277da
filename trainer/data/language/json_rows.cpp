#include "trainer/data/language/json_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/file_types.h"

namespace gpurun {
namespace {

constexpr const char* kJsonForms =
    R"(write an object such as {"text": "..."} on each line, or one array of such objects)";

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

JsonRows::JsonRows(const std::filesystem::path& path, const std::string& encoding)
    : stream_(path, encoding) {
  if (has(0) && buffer_.starts_with(kByteOrderMark)) at_ = kByteOrderMark.size();
  in_array_ = peek() == '[';
  if (in_array_) ++at_;
  by_lines_ = !in_array_ && unpacked_ending(path) != ".json";
  if (!in_array_ && peek() != '{') refuse_foreign_format(stream_.start(), bytes().name());
}

std::string JsonRows::place(std::int64_t line) const {
  return fmt::format("{}:{}", bytes().name(), line);
}

bool JsonRows::has(std::size_t distance) {
  if (at_ + distance < buffer_.size()) return true;
  buffer_.erase(0, std::exchange(at_, 0));
  const std::size_t kept = buffer_.size();
  if (kept >= kLongestRow) {
    refuse_data(place(line_), fmt::format("this row is longer than {}", format_bytes(kLongestRow)),
                fmt::format("{}; a long text can be a plain text file", kJsonForms));
  }
  buffer_.resize(kept + std::max<std::size_t>(kept, 1U << 16U));
  buffer_.resize(kept + stream_.read(std::span(buffer_).subspan(kept)));
  return distance < buffer_.size();
}

std::optional<char> JsonRows::peek() {
  for (; has(0); ++at_) {
    const char byte = buffer_[at_];
    if (byte == '\n') ++line_;
    if (byte != ' ' && byte != '\t' && byte != '\r' && byte != '\n') return byte;
  }
  return std::nullopt;
}

bool JsonRows::find_row() {
  const auto refuse_unless = [&](bool holds, std::string_view expected) {
    if (holds) return;
    if (!peek()) {
      refuse_data(place(line_), "the file ends before its array does",
                  "check that the file is complete");
    }
    const std::string_view rest = std::string_view(buffer_).substr(at_);
    refuse_data(place(line_),
                fmt::format("expected {}, and found {}", expected,
                            excerpt(rest.substr(0, rest.find_first_of("\r\n")))),
                kJsonForms);
  };
  if (in_array_ && peek() == ']') {
    ++at_;
    in_array_ = false;
    refuse_unless(!peek(), "nothing after the array");
  }
  if (!in_array_ && !peek()) return false;
  if (in_array_ && row_line_ > 0) {
    refuse_unless(peek() == ',', "a comma");
    ++at_;
  }
  refuse_unless(peek() == '{', "an object");
  return true;
}

std::size_t JsonRows::measure_row() {
  std::int64_t depth = 0;
  bool quoted = false;
  bool escaped = false;
  std::size_t size = 0;
  while (has(size)) {
    const char byte = buffer_[at_ + size];
    if (byte == '\n' && (quoted || by_lines_)) break;
    ++size;
    if (quoted) {
      quoted = escaped || byte != '"';
      escaped = !escaped && byte == '\\';
    } else if (byte == '"') {
      quoted = true;
    } else if (byte == '{') {
      ++depth;
    } else if (byte == '}' && --depth == 0) {
      break;
    }
  }
  return size;
}

bool JsonRows::next(Json& row) {
  if (!find_row()) return false;
  row_line_ = line_;
  const std::size_t size = measure_row();
  const std::string_view text = std::string_view(buffer_).substr(at_, size);
  if (find_non_text(text) != std::string_view::npos) stream_.require_text(text, where());
  row = parse_row(text, bytes().name(), line_);
  line_ += std::ranges::count(text, '\n');
  at_ += size;
  return true;
}

}  // namespace gpurun
