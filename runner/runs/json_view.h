#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/core/json.h"

namespace gpurun {

/// A part of a stored JSON file. The file may be of another version, or a user's own, so what is
/// absent or of another type reads as nothing.
class JsonView {
 public:
  JsonView() = default;
  [[nodiscard]] static JsonView parse(std::string_view text);

  [[nodiscard]] JsonView operator[](std::string_view key) const;
  [[nodiscard]] bool given() const;
  [[nodiscard]] bool is_false() const;
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::optional<double> number() const;
  [[nodiscard]] double or_zero() const { return number().value_or(0); }
  [[nodiscard]] std::int64_t count() const;
  [[nodiscard]] std::vector<JsonView> items() const;
  [[nodiscard]] std::vector<std::pair<std::string, JsonView>> members() const;
  /// To be written elsewhere; null if absent.
  [[nodiscard]] Json copy() const;

 private:
  explicit JsonView(std::shared_ptr<const Json> json) : json_(std::move(json)) {}
  [[nodiscard]] JsonView part(const Json& json) const;

  std::shared_ptr<const Json> json_;
};

/// Has `read` take the JSON of a file of gpurun's own. Throws if the file is of a later `format`,
/// or is damaged, as it is if it lacks what `read` asks for. `fresh` is what --fresh would start.
void read_versioned(const std::filesystem::path& file, int format, std::string_view fresh,
                    const std::function<void(const Json&)>& read);

}  // namespace gpurun
