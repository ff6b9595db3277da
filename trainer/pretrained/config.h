#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/json.h"

namespace gpurun {

/// The settings in one of a published model's JSON files. Each is read with the default that the
/// model's own library has for it, which also stands for null. A value of the wrong type or beyond
/// its range is an error that names the file and the key.
class Config {
 public:
  static constexpr std::int64_t kLargestSize = 1 << 24;

  Config(std::string_view json, std::string where);

  [[nodiscard]] const Json& json() const { return *json_; }
  [[nodiscard]] bool has(const char* key) const { return find(key) != nullptr; }
  [[nodiscard]] bool has_section(const char* key) const;
  [[nodiscard]] Config section(const char* key) const;

  /// A whole number of at least 1.
  [[nodiscard]] std::int64_t size(const char* key, std::int64_t otherwise,
                                  std::int64_t most = kLargestSize) const;
  /// One such number, or a list of them.
  [[nodiscard]] std::vector<std::int64_t> sizes(const char* key,
                                                std::vector<std::int64_t> otherwise,
                                                std::int64_t most = kLargestSize) const;
  /// A token below `count`. Here null means none, which is -1.
  [[nodiscard]] std::int64_t token(const char* key, std::int64_t otherwise,
                                   std::int64_t count) const;
  /// One that is not negative.
  [[nodiscard]] double number(const char* key, double otherwise) const;
  /// One number, or a list of them.
  [[nodiscard]] std::vector<double> numbers(const char* key, std::vector<double> otherwise) const;
  /// Of dropout.
  [[nodiscard]] float rate(const char* key, float otherwise) const;
  [[nodiscard]] bool flag(const char* key, bool otherwise) const;
  [[nodiscard]] std::string text(const char* key, const std::string& otherwise) const;

  /// Refuses a setting that is there and is not `built`, a JSON text.
  void require(const char* key, std::string_view built) const;
  /// For a value that may well be sound.
  [[noreturn]] void refuse_unbuilt(const char* key) const;
  [[noreturn]] void refuse(const char* key, std::string_view complaint,
                           const char* remedy = nullptr) const;

 private:
  Config(std::shared_ptr<const Json> json, std::string where)
      : json_(std::move(json)), where_(std::move(where)) {}
  [[nodiscard]] const Json* find(const char* key) const;

  std::shared_ptr<const Json> json_;
  std::string where_;
};

}  // namespace gpurun
