#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "common/core/json.h"
#include "common/protocol/frame.h"

namespace gpurun {

/// A place in a frame's body, being written or read. A type travels once it has a function
/// `describe(Fields, T&)` that names its members, so the two directions cannot drift apart.
/// `GPURUN_FIELDS` writes the usual one. Values arrive exactly: also text that is not UTF-8, and
/// numbers that are not finite.
class Fields {
 public:
  /// Fills in the frame's body and payload from what `visit` describes.
  static void write(Frame& frame, const std::function<void(Fields)>& visit);
  /// The reverse. It takes the frame's payload, and throws if the body does not fit.
  static void read(Frame& frame, const std::function<void(Fields)>& visit);

  [[nodiscard]] bool reading() const { return reading_; }

  template <typename T>
  void operator()(std::string_view key, T& value) const {
    member(key).transfer(value);
  }
  /// The same for several, with commas between their `keys`.
  template <typename... T>
  void each(std::string_view keys, T&... values) const {
    (next_member(keys).transfer(values), ...);
  }
  /// Moves `bytes` to or from the frame's payload. A message has at most one.
  void payload(std::string& bytes) const { bytes.swap(*payload_); }

 private:
  Fields(Json& node, std::string& payload, bool reading)
      : node_(&node), payload_(&payload), reading_(reading) {}

  [[nodiscard]] Fields member(std::string_view key) const;
  /// Takes its key off the front of `keys`.
  [[nodiscard]] Fields next_member(std::string_view& keys) const;
  [[nodiscard]] Fields element(std::size_t index) const;
  /// Writes that this is a list of `size` elements, or reads how many it has.
  [[nodiscard]] std::size_t list(std::size_t size) const;
  [[nodiscard]] bool is_null() const;

  void transfer(bool& value) const;
  void transfer(std::int64_t& value) const;
  void transfer(int& value) const;
  void transfer(double& value) const;
  void transfer(std::string& value) const;
  void transfer(std::filesystem::path& value) const;

  template <typename T>
  void transfer(std::optional<T>& value) const {
    if (reading_ && !is_null()) value.emplace();
    if (value) transfer(*value);
  }
  template <typename T>
  void transfer(std::vector<T>& values) const {
    values.resize(list(values.size()));
    for (std::size_t i = 0; i < values.size(); ++i) element(i).transfer(values[i]);
  }
  template <typename T>
  void transfer(T& value) const {
    describe(*this, value);
  }

  Json* node_;
  std::string* payload_;
  bool reading_;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
/// Describes a struct by all of its members, in order. To leave one out does not compile.
#define GPURUN_FIELDS(Struct, ...)                             \
  inline void describe(Fields its_fields, Struct& its_value) { \
    auto& [__VA_ARGS__] = its_value;                           \
    its_fields.each(#__VA_ARGS__, __VA_ARGS__);                \
  }                                                            \
  static_assert(std::is_aggregate_v<Struct>)
// NOLINTEND(bugprone-macro-parentheses)

/// A message is a described type with a `kKind`.
template <typename Message>
[[nodiscard]] Frame encode(Message message, int rank = kNoRank) {
  Frame frame{.kind = std::string(Message::kKind), .rank = rank};
  Fields::write(frame, [&](Fields fields) {
    if constexpr (!std::is_empty_v<Message>) describe(fields, message);
  });
  return frame;
}

template <typename Message>
[[nodiscard]] Message decode(Frame frame) {
  Message message;
  Fields::read(frame, [&](Fields fields) { describe(fields, message); });
  return message;
}

}  // namespace gpurun
