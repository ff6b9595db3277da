#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "common/core/json.h"
#include "common/core/notice.h"

// What all of the runner's JSON has in common. It is slow to compile, so no header includes it.
namespace gpurun {

/// With a line end, and on one line if `indent` is -1. A user's text may hold bytes that JSON
/// cannot.
[[nodiscard]] inline std::string json_text(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

template <typename T>
[[nodiscard]] Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

[[nodiscard]] inline Json notice_json(const Notice& notice) {
  return {{"cause", notice.cause}, {"message", notice.message}, {"remedy", notice.remedy}};
}

[[nodiscard]] inline Json notices_json(const std::vector<Notice>& first,
                                       const std::vector<Notice>& later = {}) {
  Json list = Json::array();
  for (const Notice& notice : first) list.push_back(notice_json(notice));
  for (const Notice& notice : later) list.push_back(notice_json(notice));
  return list;
}

}  // namespace gpurun
