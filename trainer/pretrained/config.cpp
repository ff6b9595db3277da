#include "trainer/pretrained/config.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "common/core/error.h"
#include "common/core/units.h"
#include "common/text/escape.h"

namespace gpurun {
namespace {

/// A classifier of 21,843 kinds of image names each of them twice.
constexpr std::int64_t kMostConfigValues = 200'000;
constexpr std::size_t kLongestShownValue = 60;
constexpr const char* kSoundFile = "use the file as the model's own library saves it";

std::shared_ptr<const Json> parse_config(std::string_view text, const std::string& where) {
  if (json_is_bounded(text, kMostConfigValues)) {
    // Sorted JSON finds a key among many without a scan.
    const auto sorted = nlohmann::json::parse(text, nullptr, false);
    if (sorted.is_object()) return std::make_shared<const Json>(sorted);
  }
  throw Error({Fault::invalid_data, where, "this is not a JSON object of settings", kSoundFile});
}

std::string shown_value(const Json* value) {
  if (value == nullptr) return "not given";
  std::string text = value->dump(-1, ' ', true, Json::error_handler_t::replace);
  if (text.size() > kLongestShownValue) text.replace(kLongestShownValue, text.size(), "...");
  return text;
}

bool is_within(const Json& value, std::int64_t least, std::int64_t most) {
  return value.is_number_integer() && value.get<double>() >= static_cast<double>(least) &&
         value.get<double>() <= static_cast<double>(most);
}

}  // namespace

Config::Config(std::string_view json, std::string where)
    : json_(parse_config(json, where)), where_(std::move(where)) {}

const Json* Config::find(const char* key) const {
  const auto found = json_->find(key);
  return found == json_->end() || found->is_null() ? nullptr : &*found;
}

bool Config::has_section(const char* key) const { return has(key) && find(key)->is_object(); }

Config Config::section(const char* key) const {
  std::string where = fmt::format("{}, in {}", where_, key);
  if (!has(key)) return {"{}", std::move(where)};
  if (!has_section(key)) refuse(key, "it must be an object");
  return {std::shared_ptr<const Json>(json_, find(key)), std::move(where)};
}

std::int64_t Config::size(const char* key, std::int64_t otherwise, std::int64_t most) const {
  const Json* value = find(key);
  if (value == nullptr) return otherwise;
  if (!is_within(*value, 1, most)) {
    refuse(key, "it must be a whole number from 1 to " + format_count(most));
  }
  return value->get<std::int64_t>();
}

std::vector<std::int64_t> Config::sizes(const char* key, std::vector<std::int64_t> otherwise,
                                        std::int64_t most) const {
  const Json* value = find(key);
  if (value == nullptr) return otherwise;
  if (!value->is_array()) return {size(key, 0, most)};
  const auto fits = [&](const Json& item) { return is_within(item, 1, most); };
  if (value->empty() || !std::ranges::all_of(*value, fits)) {
    refuse(key, "it must list whole numbers from 1 to " + format_count(most));
  }
  return value->get<std::vector<std::int64_t>>();
}

std::int64_t Config::token(const char* key, std::int64_t otherwise, std::int64_t count) const {
  if (json_->contains(key) && !has(key)) return -1;
  const Json value = has(key) ? *find(key) : Json(otherwise);
  if (!is_within(value, -1, count - 1)) refuse(key, "it must be below " + format_count(count));
  return value.get<std::int64_t>();
}

double Config::number(const char* key, double otherwise) const {
  const std::vector<double> all = numbers(key, {otherwise});
  if (all.size() != 1 || all.front() < 0) refuse(key, "it must be a number that is not negative");
  return all.front();
}

std::vector<double> Config::numbers(const char* key, std::vector<double> otherwise) const {
  const Json* value = find(key);
  if (value == nullptr) return otherwise;
  const Json list = value->is_array() ? *value : Json::array({*value});
  const auto fits = [](const Json& item) {
    return item.is_number() && std::abs(item.get<double>()) <= 1e12;
  };
  if (list.empty() || !std::ranges::all_of(list, fits)) refuse(key, "it must be numeric");
  return list.get<std::vector<double>>();
}

float Config::rate(const char* key, float otherwise) const {
  const auto rate = static_cast<float>(number(key, otherwise));
  if (rate >= 1) refuse(key, "it must be below 1");
  return rate;
}

bool Config::flag(const char* key, bool otherwise) const {
  const Json* value = find(key);
  if (value != nullptr && !value->is_boolean()) refuse(key, "it must be true or false");
  return value != nullptr ? value->get<bool>() : otherwise;
}

std::string Config::text(const char* key, const std::string& otherwise) const {
  const Json* value = find(key);
  if (value != nullptr && !value->is_string()) refuse(key, "it must be a text");
  return value != nullptr ? value->get<std::string>() : otherwise;
}

void Config::require(const char* key, std::string_view built) const {
  if (has(key) && *find(key) != Json::parse(built)) refuse_unbuilt(key);
}

void Config::refuse_unbuilt(const char* key) const {
  throw Error({Fault::invalid_data, where_,
               fmt::format("`{}` is {}, which gpurun does not compute", escape(key),
                           shown_value(find(key))),
               "choose another model, or train this one with a program of your own, in `command`"});
}

void Config::refuse(const char* key, std::string_view complaint, const char* remedy) const {
  throw Error({Fault::invalid_data, where_,
               fmt::format("`{}` is {}, and {}", escape(key), shown_value(find(key)), complaint),
               remedy != nullptr ? remedy : kSoundFile});
}

}  // namespace gpurun
