#include "trainer/data/sources/file_types.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/core/descriptor.h"
#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/scanning.h"
#include "trainer/data/sources/text_stream.h"

namespace gpurun {

using namespace std::string_view_literals;

std::string_view image_format(std::string_view start) {
  struct Signature {
    std::string_view format;
    std::string_view first;
    std::size_t offset = 0;
    std::string_view second = {};  ///< At `offset`.
  };
  static constexpr auto kSignatures = std::to_array<Signature>({
      {"PNG", "\x89PNG"},
      {"JPEG", "\xff\xd8\xff"},
      {"BMP", "BM", 15, "\0\0\0"sv},  // The upper bytes of its header's size, which no text has.
      {"GIF", "GIF87a"},
      {"GIF", "GIF89a"},
      {"WebP", "RIFF", 8, "WEBP"},
      {"TIFF", "II*\0"sv},
      {"TIFF", "MM\0*"sv},
      {"TIFF", "II+\0"sv},
      {"TIFF", "MM\0+"sv},
      {"HEIC", "\0"sv, 4, "ftyphe"},
      {"HEIC", "\0"sv, 4, "ftypmif1"},
      {"AVIF", "\0"sv, 4, "ftypavi"},
      {"JPEG 2000", "\0\0\0\x0cjP  "sv},
      {"JPEG XL", "\0\0\0\x0cJXL "sv},
      {"JPEG XL", "\xff\x0a"},
      {"Photoshop", "8BPS\0"sv},
      {"Netpbm", "P5\n"},
      {"Netpbm", "P6\n"},
      {"DICOM", "\0"sv, 128, "DICM"},
  });
  for (const Signature& signature : kSignatures) {
    if (start.starts_with(signature.first) && start.size() >= signature.offset &&
        start.substr(signature.offset).starts_with(signature.second)) {
      return signature.format;
    }
  }
  return {};
}

bool named_as_image(std::string_view name) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {"png",  "jpg",  "jpeg", "jpe", "jfif", "bmp", "dib", "gif", "webp", "tif", "tiff",
       "heic", "heif", "avif", "jp2", "jxl",  "pbm", "pgm", "ppm", "tga",  "dcm"});
  const std::size_t dot = name.rfind('.');
  if (dot == std::string_view::npos || name.size() - dot > 5) return false;
  return std::ranges::find(kEndings, folded(name.substr(dot + 1))) != kEndings.end();
}

bool is_image(const std::string& path) {
  if (named_as_image(path)) return true;
  // O_NONBLOCK: opening a named pipe would wait for a writer.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::array<char, 132> start{};
  const ssize_t count = file ? ::pread(file.get(), start.data(), start.size(), 0) : 0;
  const std::string_view bytes(start.data(), std::max<ssize_t>(count, 0));
  // A big-endian BigTIFF counts only by its name: stopped runs have left the others out.
  return !image_format(bytes).empty() && !bytes.starts_with("MM\0+"sv);
}

bool starts_as_array(std::string_view start) {
  // IDX has two zeros, and then the code of its type.
  const bool idx =
      start.size() > 3 && start[0] == 0 && start[1] == 0 && start[2] >= 0x08 && start[2] <= 0x0e;
  return idx || start.starts_with("\x93NUMPY");
}

void refuse_foreign_format(std::string_view start, const std::string& name) {
  struct Format {
    std::string_view magic;
    const char* what;
    const char* remedy;
  };
  constexpr const char* kUnpack = "unpack it, or pack it with gzip";
  constexpr const char* kAsFile =
      "a workbook or Parquet file is read only as a table, from a file that is not packed";
  constexpr const char* kExport = "save the data as CSV, or as arrays with numpy.save";
  constexpr const char* kAsJson = "JSON is read only as a table, or as a language model's rows";
  static constexpr auto kFormats = std::to_array<Format>({
      {"PK\x03\x04", "a zip archive, such as a workbook or an .npz file", kAsFile},
      {"\xd0\xcf\x11\xe0", "an .xls workbook, or one with a password",
       "save it as xlsx without a password, or save the sheet as CSV"},
      {"PAR1\x15", "a Parquet file", kAsFile},
      {"ARROW1", "an Arrow or Feather file", "save the table as Parquet"},
      {"\x89HDF", "an HDF5 file", kExport},
      {"SQLite format 3", "an SQLite database", kExport},
      {"\x80\x04\x95", "a Python pickle", kExport},
      {"\x80\x05\x95", "a Python pickle", kExport},
      {"BZh91AY&SY", "packed with bzip2", kUnpack},
      {"\xfd\x37zXZ", "packed with xz", kUnpack},
      {"\x28\xb5\x2f\xfd", "packed with zstd", kUnpack},
      {"{\"", "JSON", kAsJson},
      {"[{", "JSON", kAsJson},
      {"<!DOCTYPE", "a web page", "download the data file itself"},
      {"version https://git-lfs", "a Git LFS pointer", "fetch the data with `git lfs pull`"},
  });
  for (const Format& format : kFormats) {
    if (start.starts_with(format.magic)) {
      refuse_data(name,
                  fmt::format("this is {}, which gpurun does not read{}", format.what,
                              format.remedy == kAsFile || format.remedy == kAsJson ? " here" : ""),
                  format.remedy);
    }
  }
}

std::string unpacked_ending(const std::filesystem::path& path) {
  std::filesystem::path name = folded(path.filename().string());
  if (name.extension() == ".gz") name = name.stem();
  return name.extension();
}

bool starts_as_json(std::string_view text) {
  const auto take_mark = [&](char mark) {
    take_while(text, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
    return take(text, mark);
  };
  take(text, kByteOrderMark);
  take_mark('[');
  return take_mark('{') && take_mark('"');
}

TableFormat table_format_of(const std::filesystem::path& file) {
  TextStream stream(file, "");
  if (!stream.bytes().is_pipe() && !stream.bytes().is_gzip()) {
    if (stream.start().starts_with("PK\x03\x04")) return TableFormat::workbook;
    // Text may start with those letters too, but hardly has a byte of Thrift after them.
    const std::string_view start = stream.start();
    if (start.starts_with("PAR1") && start.size() > 4 &&
        (start[4] == '\x15' || table_format_named(file) == TableFormat::parquet)) {
      return TableFormat::parquet;
    }
  }
  std::array<char, 128> text{};
  const bool json = named_as_json(file) || starts_as_json({text.data(), stream.read(text)});
  return json ? TableFormat::json : TableFormat::delimited;
}

std::optional<TableFormat> table_format_named(const std::filesystem::path& path) {
  const std::string ending = unpacked_ending(path);
  const auto is = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::find(endings, ending) != endings.end();
  };
  if (is({".csv", ".tsv", ".psv", ".tab"})) return TableFormat::delimited;
  if (is({".parquet", ".pq"})) return TableFormat::parquet;
  if (is({".xlsx", ".xlsm"})) return TableFormat::workbook;
  if (is({".json", ".jsonl", ".ndjson"})) return TableFormat::json;
  return std::nullopt;
}

bool named_as_table(const std::filesystem::path& path) {
  return table_format_named(path) && unpacked_ending(path) != ".json";
}

bool named_as_json(const std::filesystem::path& path) {
  return table_format_named(path) == TableFormat::json;
}

std::string first_bytes_of(const std::filesystem::path& input) {
  ByteStream stream(input);
  std::string start(256, '\0');
  std::size_t size = stream.read(std::span(start).first(2));
  // IDX, PNG, NPY and JPEG. Text may have no more to give for now.
  constexpr auto kBinary = "\0\x89\x93\xff"sv;
  if (!stream.is_pipe() || kBinary.find(start.front()) != std::string_view::npos) {
    size += stream.read(std::span(start).subspan(size));
  }
  start.resize(size);
  return start;
}

}  // namespace gpurun
