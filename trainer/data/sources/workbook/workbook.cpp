#include "trainer/data/sources/workbook/workbook.h"

#include <charconv>
#include <cstdint>
#include <map>

#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

constexpr std::size_t kMostSheets = 5000;

/// The parts that one part refers to.
struct Relationships {
  std::map<std::string, std::string, std::less<>> worksheets;  ///< By id.
  std::map<std::string, std::string, std::less<>> others;      ///< By the last word of their type.
};

/// `part` is empty for those of the whole archive.
Relationships relationships_of(ZipArchive& archive, const std::filesystem::path& part) {
  const std::filesystem::path folder = part.parent_path();
  const std::string list = folder / "_rels" / (part.filename().string() + ".rels");
  Relationships found;
  if (!archive.open(list)) return found;
  for_each_element(archive, list, [&](const XmlElement& element) {
    if (element.name != "Relationship") return;
    const std::string_view type = element["Type"].substr(element["Type"].rfind('/') + 1);
    const std::string target = (folder / element["Target"]).lexically_normal().relative_path();
    if (type == "worksheet") {
      found.worksheets.emplace(element["Id"], target);
    } else {
      found.others.emplace(type, target);
    }
  });
  return found;
}

}  // namespace

std::size_t index_in(std::string_view text) {
  std::size_t index = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), index);
  return error == std::errc() && stop == text.data() + text.size() ? index : SIZE_MAX;
}

Workbook::Workbook(const std::filesystem::path& file) : archive_(file) {
  const std::string main = relationships_of(archive_, "").others["officeDocument"];
  Relationships parts = main.ends_with(".xml") ? relationships_of(archive_, main) : Relationships{};
  if (parts.worksheets.empty()) {
    refuse_data(archive_.name(),
                "this is a zip archive and no xlsx workbook; it may be an .ods, .xlsb or .npz file",
                "unzip it, or save the sheet as xlsx or CSV");
  }
  for_each_element(archive_, main, [&](const XmlElement& element) {
    if (element.name == "workbookPr") from_1904_ = from_1904_ || element.is_true("date1904");
    if (element.name == "calcPr") awaits_calculation_ = element.is_true("fullCalcOnLoad");
    const auto part = parts.worksheets.find(element["id"]);
    if (element.name != "sheet" || part == parts.worksheets.end()) return;
    if (sheets_.size() == kMostSheets) archive_.refuse_as_damaged("it has thousands of sheets");
    const std::string_view state = element["state"];
    sheets_.push_back(
        {std::string(element["name"]), part->second, !state.empty() && state != "visible"});
  });
  if (parts.others.contains("styles")) read_styles(parts.others["styles"]);
  if (archive_.open(parts.others["sharedStrings"])) open_strings(parts.others["sharedStrings"]);
}

void Workbook::read_styles(const std::string& part) {
  std::map<std::size_t, NumberFormat> own;
  std::string list;  // Named styles and conditional formats have the same elements.
  for_each_element(archive_, part, [&](const XmlElement& element) {
    const std::string_view name = element.name;
    if (name == "numFmts" || name == "dxfs" || name.ends_with("Xfs")) list = name;
    const std::size_t id = index_in(element["numFmtId"]);
    if (name == "numFmt" && list == "numFmts")
      own[id] = NumberFormat::of_code(element["formatCode"]);
    if (name == "xf" && list == "cellXfs")
      formats_.push_back(own.contains(id) ? own[id] : NumberFormat::built_in(id));
  });
}

void Workbook::open_strings(const std::string& part) {
  strings_part_.emplace(
      archive_, part,
      XmlPart::Handlers{.open = [this](const XmlElement& element) { string_.open(element.name); },
                        .close =
                            [this](std::string_view name) {
                              string_.close(name);
                              if (name == "si")
                                starts_.push_back(strings_.append(string_.take()).size());
                            },
                        .text = [this](std::string_view text) { string_.add(text); }});
}

std::string_view Workbook::shared_string(std::size_t index) {
  while (index >= starts_.size() - 1) {
    if (!strings_part_ || !strings_part_->parse_more())
      archive_.refuse_as_damaged("a cell refers to a text that is not there");
  }
  return std::string_view(strings_).substr(starts_[index], starts_[index + 1] - starts_[index]);
}

}  // namespace gpurun
