#include "trainer/pretrained/hub/response.h"

#include <cctype>
#include <charconv>

#include "trainer/pretrained/hub/names.h"

namespace gpurun::hub {
namespace {

constexpr std::size_t kMostHeaders = 200;

/// The whole number that follows the first `mark`. Sums and products of time have room above it.
std::optional<std::int64_t> number_after(std::string_view text, std::string_view mark = "") {
  constexpr std::int64_t kLargest = std::int64_t{1} << 48;
  const std::size_t at = text.find(mark);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + mark.size());
  std::int64_t number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number >= 0 && number <= kLargest ? std::optional(number) : std::nullopt;
}

std::string_view stripped(std::string_view text, std::string_view marks) {
  const std::size_t first = text.find_first_not_of(marks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(marks) + 1 - first);
}

}  // namespace

void Response::add_line(std::string_view line) {
  if (line.starts_with("HTTP/")) {
    status = static_cast<int>(number_after(line, " ").value_or(0) % 1000);
    headers.clear();
    return;
  }
  const std::size_t colon = line.find(':');
  if (colon == std::string_view::npos || headers.size() >= kMostHeaders) return;
  std::string name(line.substr(0, colon));
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  headers[name] = stripped(line.substr(colon + 1), " \t\r\n");
}

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::optional<std::int64_t> Response::body_offset() const {
  if (status == 200) return 0;
  return status == 206 ? number_after(header("content-range"), "bytes ") : std::nullopt;
}

std::optional<std::chrono::seconds> Response::retry_after() const {
  std::optional<std::int64_t> seconds = number_after(header("retry-after"));
  // As in `"resolvers";r=0;t=55`. Every response has it, and it binds only once none remain.
  if (const std::string limit = header("ratelimit"); !seconds && number_after(limit, "r=") == 0) {
    seconds = number_after(limit, "t=");
  }
  return seconds ? std::optional(std::chrono::seconds(*seconds)) : std::nullopt;
}

std::string Response::commit() const {
  const std::string text = header("x-repo-commit");
  return is_commit(text) ? text : "";
}

std::string Response::file_hash() const {
  const std::string tag = header(headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  const std::string_view hash = stripped(tag, "W/\"");
  return is_file_hash(hash) ? std::string(hash) : "";
}

std::optional<std::int64_t> Response::file_size() const {
  if (const auto linked = number_after(header("x-linked-size"))) return linked;
  return status == 200 ? number_after(header("content-length")) : std::nullopt;
}

}  // namespace gpurun::hub
