#include "runner/report/page/stored.h"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

namespace gpurun::page {

Stored Stored::parse(std::string_view text) {
  Stored stored;
  auto json = std::make_shared<const Json>(Json::parse(text, nullptr, false));
  if (!json->is_discarded()) stored.json_ = std::move(json);
  return stored;
}

Stored Stored::part(const Json& json) const {
  Stored stored;
  stored.json_ = {json_, &json};
  return stored;
}

Stored Stored::operator[](std::string_view key) const {
  if (!json_ || !json_->is_object()) return {};
  const auto found = json_->find(std::string(key));
  return found == json_->end() ? Stored() : part(*found);
}

bool Stored::given() const { return json_ && !json_->is_null(); }

bool Stored::is_false() const { return json_ && *json_ == false; }

std::string Stored::text() const {
  return json_ && json_->is_string() ? json_->get<std::string>() : "";
}

std::optional<double> Stored::number() const {
  if (!json_ || !json_->is_number()) return std::nullopt;
  return json_->get<double>();
}

std::int64_t Stored::count() const {
  return static_cast<std::int64_t>(std::clamp(or_zero(), -9e18, 9e18));
}

std::vector<Stored> Stored::items() const {
  std::vector<Stored> items;
  if (!json_ || !json_->is_array()) return items;
  for (const Json& item : *json_) items.push_back(part(item));
  return items;
}

std::vector<std::pair<std::string, Stored>> Stored::members() const {
  std::vector<std::pair<std::string, Stored>> members;
  if (!json_ || !json_->is_object()) return members;
  for (auto item = json_->begin(); item != json_->end(); ++item) {
    members.emplace_back(item.key(), part(*item));
  }
  return members;
}

std::string read_text(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return std::move(text).str();
}

std::vector<Stored> read_lines(const std::filesystem::path& file, std::int64_t most_bytes) {
  constexpr std::int64_t kPieceBytes = 1024;
  std::error_code error;
  const auto size = static_cast<std::int64_t>(std::filesystem::file_size(file, error));
  std::vector<Stored> lines;
  if (error) return lines;
  const std::int64_t pieces =
      size > most_bytes ? std::max<std::int64_t>(most_bytes / kPieceBytes, 2) : 1;
  std::ifstream stream(file);
  std::int64_t position = 0;
  for (std::int64_t piece = 0; piece < pieces; ++piece) {
    const std::int64_t start = pieces == 1 ? 0 : (size - kPieceBytes) * piece / (pieces - 1);
    const std::int64_t end = pieces == 1 ? size : start + kPieceBytes;
    // What is left of a line there is no JSON object, and is dropped as any other such line.
    if (start > position) stream.seekg(position = start);
    for (std::string text; position < end && std::getline(stream, text);) {
      position += std::ssize(text) + 1;
      if (!text.starts_with('{')) continue;
      if (Stored line = Stored::parse(text); line.given()) lines.push_back(std::move(line));
    }
  }
  return lines;
}

}  // namespace gpurun::page
