#include "trainer/data/sources/json/flat_object.h"

#include <fmt/format.h>

#include <cstdint>
#include <nlohmann/json.hpp>

#include "common/core/json.h"
#include "trainer/data/sources/text_stream.h"

namespace gpurun {

/// What the parser calls, by the names that it asks for. It builds no tree, which would take
/// several times as long.
class FlatObject::Events {
 public:
  explicit Events(FlatObject& object) : object_(object) {}

  bool null() { return add({}, CellType::text); }
  bool boolean(bool value) { return add(spelling_of(value), CellType::text); }
  bool number_integer(std::int64_t value) { return add_whole(fmt::format_int(value)); }
  bool number_unsigned(std::uint64_t value) { return add_whole(fmt::format_int(value)); }
  bool number_float(double /*value*/, const std::string& written) {
    return add(written, CellType::number);
  }
  bool string(const std::string& value) { return add(value, CellType::text); }
  static bool binary(const Json::binary_t& /*value*/) { return false; }

  bool key(const std::string& name) {
    if (lists_ == 0) path_.erase(prefixes_.back()).append(name);
    return true;
  }
  bool start_object(std::size_t /*size*/) {
    if (lists_ > 0) {
      ++object_.listed_;
      return true;
    }
    if (!prefixes_.empty()) path_ += '.';
    prefixes_.push_back(path_.size());
    return true;
  }
  bool end_object() {
    if (lists_ == 0) prefixes_.pop_back();
    return true;
  }
  bool start_array(std::size_t /*size*/) {
    if (lists_++ == 0) open_field(CellType::text);
    return has_room();
  }
  bool end_array() {
    --lists_;
    return true;
  }
  static bool parse_error(std::size_t /*byte*/, const std::string& /*token*/,
                          const Json::exception& /*error*/) {
    return false;
  }

 private:
  void open_field(CellType type) {
    const std::size_t end = object_.text_.append(path_).size();
    object_.ends_.push_back({end, end, type});
  }
  bool add_whole(const fmt::format_int& digits) {
    return add({digits.data(), digits.size()}, CellType::number);
  }
  bool add(std::string_view value, CellType type) {
    if (lists_ == 0) {
      open_field(type);
      object_.has_plain_ = object_.has_plain_ || prefixes_.size() == 1;
    }
    Ends& ends = object_.ends_.back();
    if (ends.value > ends.key && !value.empty()) object_.text_ += "; ";
    ends.value = object_.text_.append(value).size();
    return has_room();
  }
  /// A long key is repeated for each value below it.
  [[nodiscard]] bool has_room() const { return object_.text_.size() <= 2 * kLongestRow; }

  FlatObject& object_;
  std::string path_;
  std::vector<std::size_t> prefixes_;  ///< Of `path_`, for each object that is open.
  int lists_ = 0;
};

// What is not inlined here, the linker may take from a library that is not optimised. Parsing is
// then several times as slow.
[[gnu::flatten]] bool FlatObject::parse(std::string_view text) {
  text_.clear();
  ends_.clear();
  has_plain_ = false;
  listed_ = 0;
  Events events(*this);
  return Json::sax_parse(text, &events);
}

FlatObject::Field FlatObject::operator[](std::size_t index) const {
  const std::size_t start = index == 0 ? 0 : ends_[index - 1].value;
  const Ends& ends = ends_[index];
  const std::string_view text = text_;
  return {text.substr(start, ends.key - start), text.substr(ends.key, ends.value - ends.key),
          ends.type};
}

}  // namespace gpurun
