#include "trainer/data/sources/table/partitions.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <set>

#include "common/core/folders.h"
#include "common/core/paths.h"
#include "common/text/utf8.h"
#include "trainer/data/sources/file_types.h"

namespace gpurun {
namespace {

/// With escapes such as "%2C" undone, unless that leaves no text.
std::string unescaped(std::string_view name) {
  std::string text;
  for (std::size_t at = 0; at < name.size(); ++at) {
    unsigned char byte = 0;
    const char* const digits = name.data() + at + 1;
    const bool escape = name[at] == '%' && at + 2 < name.size() &&
                        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    text += escape ? static_cast<char>(byte) : name[at];
    if (escape) at += 2;
  }
  return find_non_text(text) == std::string_view::npos ? text : std::string(name);
}

std::optional<Partition> partition_named(const std::filesystem::path& folder) {
  const std::string name = folder.filename();
  const std::size_t sign = name.find('=');
  if (sign == 0 || sign == std::string::npos || find_non_text(name) != std::string_view::npos)
    return std::nullopt;
  const std::string value = name.substr(sign + 1);
  return Partition{unescaped(name.substr(0, sign)),
                   value == "__HIVE_DEFAULT_PARTITION__" ? "" : unescaped(value)};
}

bool leads_to_rows(const std::filesystem::path& entry) {
  if (is_partition(entry)) return std::ranges::any_of(list_folder(entry), leads_to_rows);
  return table_format_named(entry) == TableFormat::parquet || named_as_json(entry);
}

}  // namespace

bool is_partition(const std::filesystem::path& entry) {
  return partition_named(entry) && is_folder(entry);
}

bool holds_partitions(const std::filesystem::path& folder) {
  return std::ranges::any_of(list_folder(folder), [](const std::filesystem::path& entry) {
    return is_partition(entry) && leads_to_rows(entry);
  });
}

std::vector<Partition> partitions_of(const std::filesystem::path& file) {
  std::vector<Partition> found;
  std::filesystem::path folder = std::filesystem::absolute(file).lexically_normal().parent_path();
  for (; const auto partition = partition_named(folder); folder = folder.parent_path())
    found.insert(found.begin(), *partition);
  return found;
}

std::vector<std::string> varying_partitions(std::span<const std::filesystem::path> files) {
  std::map<std::string, std::set<std::string>> values;
  for (const std::filesystem::path& file : files) {
    for (const auto& [key, value] : partitions_of(file)) values[key].insert(value);
  }
  std::vector<std::string> keys;
  for (const auto& [key, seen] : values) {
    if (seen.size() > 1) keys.push_back(key);
  }
  return keys;
}

}  // namespace gpurun
