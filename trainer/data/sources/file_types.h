#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

// What a file is, by its name or its first bytes.
namespace gpurun {

/// "PNG", "JPEG", "GIF", ... for a file that starts with these bytes; empty if it is no image.
[[nodiscard]] std::string_view image_format(std::string_view start);

/// Whether the name ends as an image's does.
[[nodiscard]] bool named_as_image(std::string_view name);

/// Whether the file is meant as an image, by its name or else by its first bytes. That includes
/// damaged files and formats that gpurun does not read, so that the decoder gets to name them.
[[nodiscard]] bool is_image(const std::string& path);

/// Whether a file that starts with these bytes is an NPY or IDX array.
[[nodiscard]] bool starts_as_array(std::string_view start);

/// Refuses a file whose first bytes show a well-known format that gpurun does not read.
void refuse_foreign_format(std::string_view start, const std::string& name);

/// In the order in which a folder that holds several is taken to stand for them.
enum class TableFormat { delimited, parquet, workbook, json };

/// By its first bytes. A workbook or Parquet file must not be packed, or come through a pipe.
[[nodiscard]] TableFormat table_format_of(const std::filesystem::path& file);
/// Whether a text starts as an object or an array of objects does.
[[nodiscard]] bool starts_as_json(std::string_view text);

/// The format that the name's ending stands for, packed or not.
[[nodiscard]] std::optional<TableFormat> table_format_named(const std::filesystem::path& path);
/// Whether there is one. A .json file does not count, since those are often something else.
[[nodiscard]] bool named_as_table(const std::filesystem::path& path);

/// Whether the name ends in .json, .jsonl or .ndjson, packed or not.
[[nodiscard]] bool named_as_json(const std::filesystem::path& path);
/// ".csv" for "A.CSV.gz"
[[nodiscard]] std::string unpacked_ending(const std::filesystem::path& path);

/// The first bytes of a file, unpacked. Of a pipe that has more, only as many as tell an array or
/// an image from text.
[[nodiscard]] std::string first_bytes_of(const std::filesystem::path& input);

}  // namespace gpurun
