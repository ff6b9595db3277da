#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/sources/workbook/number_format.h"
#include "trainer/data/sources/workbook/xml_part.h"

namespace gpurun {

/// What the sheets of an xlsx file share.
class Workbook {
 public:
  struct Sheet {
    std::string name;
    std::string part;
    bool hidden = false;
  };

  explicit Workbook(const std::filesystem::path& file);

  [[nodiscard]] ZipArchive& archive() { return archive_; }
  /// Those with cells, and not those that are a chart.
  [[nodiscard]] const std::vector<Sheet>& sheets() const { return sheets_; }
  [[nodiscard]] bool counts_from_1904() const { return from_1904_; }
  /// Whether its writer asks for every formula to be calculated when the file is opened.
  [[nodiscard]] bool awaits_calculation() const { return awaits_calculation_; }
  [[nodiscard]] NumberFormat format_of(std::size_t style) const {
    return style < formats_.size() ? formats_[style] : NumberFormat{};
  }
  /// Valid until the next call. The strings are read only as far as they are asked for.
  [[nodiscard]] std::string_view shared_string(std::size_t index);

 private:
  void read_styles(const std::string& part);
  void open_strings(const std::string& part);

  ZipArchive archive_;
  std::vector<Sheet> sheets_;
  bool from_1904_ = false;
  bool awaits_calculation_ = false;
  std::vector<NumberFormat> formats_;  ///< By style.
  StringCollector string_;
  std::optional<XmlPart> strings_part_;
  std::string strings_;                    ///< End to end.
  std::vector<std::size_t> starts_ = {0};  ///< Of each of those, and of the next.
};

/// The whole number that an attribute or a cell holds; SIZE_MAX if it is none.
[[nodiscard]] std::size_t index_in(std::string_view text);

}  // namespace gpurun
