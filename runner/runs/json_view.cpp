#include "runner/runs/json_view.h"

#include <fmt/core.h>
#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/core/files.h"
#include "trainer/data/refuse.h"

namespace gpurun {

JsonView JsonView::parse(std::string_view text) {
  const auto json = std::make_shared<const Json>(Json::parse(text, nullptr, false));
  return json->is_discarded() ? JsonView() : JsonView(json);
}

JsonView JsonView::part(const Json& json) const { return JsonView({json_, &json}); }

JsonView JsonView::operator[](std::string_view key) const {
  if (!json_ || !json_->is_object()) return {};
  const auto found = json_->find(std::string(key));
  return found == json_->end() ? JsonView() : part(*found);
}

bool JsonView::given() const { return json_ && !json_->is_null(); }

bool JsonView::is_false() const { return json_ && *json_ == false; }

std::string JsonView::text() const {
  return json_ && json_->is_string() ? json_->get<std::string>() : "";
}

std::optional<double> JsonView::number() const {
  if (!json_ || !json_->is_number()) return std::nullopt;
  return json_->get<double>();
}

std::int64_t JsonView::count() const {
  return static_cast<std::int64_t>(std::clamp(or_zero(), -9e18, 9e18));
}

std::vector<JsonView> JsonView::items() const {
  std::vector<JsonView> items;
  if (!json_ || !json_->is_array()) return items;
  for (const Json& item : *json_) items.push_back(part(item));
  return items;
}

std::vector<std::pair<std::string, JsonView>> JsonView::members() const {
  std::vector<std::pair<std::string, JsonView>> members;
  if (!json_ || !json_->is_object()) return members;
  for (auto item = json_->begin(); item != json_->end(); ++item) {
    members.emplace_back(item.key(), part(*item));
  }
  return members;
}

Json JsonView::copy() const { return json_ ? *json_ : Json(); }

void read_versioned(const std::filesystem::path& file, int format, std::string_view fresh,
                    const std::function<void(const Json&)>& read) {
  const std::string start_anew = fmt::format("start a new {} with --fresh, in a new folder", fresh);
  try {
    const Json json = Json::parse(MappedFile(file, Fault::invalid_job).text());
    if (const Json& own = json.at("format"); !own.is_number_integer() || own < 1 || own > format) {
      refuse_key(file.string(),
                 fmt::format("it has format {}, and this gpurun reads format {}",
                             json["format"].dump(), format),
                 "use the newer gpurun that wrote it, or " + start_anew);
    }
    read(json);
  } catch (const Json::exception&) {
    refuse_key(file.string(), "this file is damaged", start_anew);
  }
}

}  // namespace gpurun
