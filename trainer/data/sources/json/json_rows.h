#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "trainer/data/sources/json/object_source.h"
#include "trainer/data/sources/text_stream.h"

namespace gpurun {

/// The objects of a JSON Lines file, or of a JSON array, one at a time.
class JsonRows final : public ObjectSource {
 public:
  JsonRows(const std::filesystem::path& path, const std::string& encoding);

  std::optional<std::string_view> next_text() override;
  [[nodiscard]] const std::string& name() const override { return stream_.bytes().name(); }
  [[nodiscard]] std::int64_t line() const override { return row_line_; }
  [[nodiscard]] std::int64_t position() const override { return stream_.bytes().position(); }
  [[nodiscard]] std::int64_t size() const override { return stream_.bytes().size(); }

 private:
  [[nodiscard]] std::string place(std::int64_t line) const;
  /// Whether there is a byte at this distance from `at_`, once the file has been read so far.
  bool has(std::size_t distance);
  /// The next byte that is no space, which is not passed; nothing at the end.
  std::optional<char> peek();
  /// Passes what lies between two rows. False if none follows.
  bool find_row();
  /// The length of the object at `at_`, by its braces. The parser judges the rest.
  std::size_t measure_row();

  TextStream stream_;
  std::string buffer_;
  std::size_t at_ = 0;
  std::int64_t line_ = 1;
  std::int64_t row_line_ = 0;  ///< 0 before the first row.
  bool in_array_ = false;
  bool by_lines_ = false;  ///< A row ends with its line.
};

}  // namespace gpurun
