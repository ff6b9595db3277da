#include "trainer/data/source/signatures.h"

#include <fmt/core.h>

#include <array>

#include "trainer/data/refuse.h"

namespace gpurun {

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
  constexpr const char* kExport = "save the data as CSV, or as arrays with numpy.save";
  static constexpr auto kFormats = std::to_array<Format>({
      {"PK\x03\x04", "a zip archive, such as an Excel workbook or an .npz file",
       "unzip it, or save the sheet as CSV"},
      {"\xd0\xcf\x11\xe0", "an Excel workbook", "save the sheet as CSV"},
      {"PAR1\x15", "a Parquet file", kExport},
      {"\x89HDF", "an HDF5 file", kExport},
      {"SQLite format 3", "an SQLite database", kExport},
      {"\x80\x04\x95", "a Python pickle", kExport},
      {"\x80\x05\x95", "a Python pickle", kExport},
      {"BZh91AY&SY", "packed with bzip2", kUnpack},
      {"\xfd\x37zXZ", "packed with xz", kUnpack},
      {"\x28\xb5\x2f\xfd", "packed with zstd", kUnpack},
      {"{\"", "JSON", kExport},
      {"[{", "JSON", kExport},
      {"<!DOCTYPE", "a web page", "download the data file itself"},
      {"version https://git-lfs", "a Git LFS pointer", "fetch the data with `git lfs pull`"},
  });
  for (const Format& format : kFormats) {
    if (start.starts_with(format.magic)) {
      refuse_data(name, fmt::format("this is {}, which gpurun does not read", format.what),
                  format.remedy);
    }
  }
}

}  // namespace gpurun
