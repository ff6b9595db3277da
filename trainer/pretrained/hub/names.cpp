#include "trainer/pretrained/hub/names.h"

#include <fmt/core.h>

#include <algorithm>

namespace gpurun::hub {
namespace {

constexpr std::string_view kUnreserved =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

/// The hub's rule for an owner and for a name. In the cache, `--` stands for the slash.
bool is_name_part(std::string_view part) {
  const auto is_mark = [](char c) { return c == '-' || c == '.'; };
  return !part.empty() && part.size() <= 96 &&
         part.find_first_not_of(kUnreserved) == std::string_view::npos && !is_mark(part.front()) &&
         !is_mark(part.back()) && part.find("--") == std::string_view::npos &&
         part.find("..") == std::string_view::npos;
}

bool is_hexadecimal(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

std::optional<ModelName> parse_model_name(std::string_view text) {
  const std::size_t at = text.find('@');
  const std::string_view repository = text.substr(0, at);
  const std::string_view revision = at == std::string_view::npos ? "main" : text.substr(at + 1);
  const std::size_t slash = repository.find('/');
  if (slash == std::string_view::npos || !is_name_part(repository.substr(0, slash)) ||
      !is_name_part(repository.substr(slash + 1)) || !is_inner_path(revision)) {
    return std::nullopt;
  }
  return ModelName{std::string(repository), std::string(revision)};
}

bool is_inner_path(std::string_view name) {
  // A file system allows 255, and a temporary name adds a few.
  constexpr std::size_t kLongest = 230;
  const auto is_odd = [](unsigned char c) { return c < ' ' || c == '\x7f' || c == '\\'; };
  if (name.size() > kLongest || std::ranges::any_of(name, is_odd)) return false;
  const std::string enclosed = fmt::format("/{}/", name);
  return enclosed.find("//") == std::string::npos && enclosed.find("/./") == std::string::npos &&
         enclosed.find("/../") == std::string::npos;
}

bool is_commit(std::string_view text) { return text.size() == 40 && is_hexadecimal(text); }

bool is_file_hash(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) && is_hexadecimal(text);
}

std::string url_encode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    if (kUnreserved.find(c) != std::string_view::npos || kept.find(c) != std::string_view::npos) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

}  // namespace gpurun::hub
