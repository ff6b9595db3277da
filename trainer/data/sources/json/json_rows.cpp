#include "trainer/data/sources/json/json_rows.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/file_types.h"

namespace gpurun {

JsonRows::JsonRows(const std::filesystem::path& path, const std::string& encoding)
    : stream_(path, encoding) {
  in_array_ = peek() == '[';
  if (in_array_) ++at_;
  by_lines_ = !in_array_ && named_as_json(path) && unpacked_ending(path) != ".json";
  if (!in_array_ && peek() != '{') refuse_foreign_format(stream_.start(), name());
}

std::string JsonRows::place(std::int64_t line) const { return fmt::format("{}:{}", name(), line); }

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
    // Files that were joined end to end each bring their mark.
    if (byte == kByteOrderMark.front() && has(2) && buffer_.compare(at_, 3, kByteOrderMark) == 0) {
      at_ += 2;
      continue;
    }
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
  while (at_ + size < buffer_.size() || has(size)) {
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

std::optional<std::string_view> JsonRows::next_text() {
  if (!find_row()) return std::nullopt;
  row_line_ = line_;
  const std::size_t size = measure_row();
  const std::string_view text = std::string_view(buffer_).substr(at_, size);
  if (find_non_text(text) != std::string_view::npos) stream_.require_text(text, where());
  line_ += std::ranges::count(text, '\n');
  at_ += size;
  return with_finite_numbers(text);
}

}  // namespace gpurun
