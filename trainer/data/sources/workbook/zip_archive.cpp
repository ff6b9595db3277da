#include "trainer/data/sources/workbook/zip_archive.h"

#include <fmt/core.h>

#include <algorithm>

#include "trainer/data/refuse.h"
#include "trainer/data/sources/byte_stream.h"
#include "trainer/data/sources/workbook/workbook_libraries.h"

namespace gpurun {
namespace {

constexpr std::int64_t kMostParts = 20'000;
/// Sheets pack to between a fifth and a thirtieth. A small one may do better.
constexpr double kMostInflation = 100;
constexpr double kHarmlessBytes = 32U << 20U;

}  // namespace

ZipArchive::ZipArchive(const std::filesystem::path& file)
    : name_(name_of_input(file)), size_(ByteStream(file).size()) {
  const auto& libzip = workbook_library<LibZip>(name_);
  archive_ = {
      libzip.zip_open(is_standard_input(file) ? "/dev/stdin" : file.c_str(), ZIP_RDONLY, nullptr),
      libzip.zip_discard};
  if (!archive_) refuse_as_damaged("it is no whole zip archive");
  const std::int64_t parts = libzip.zip_get_num_entries(archive_.get(), 0);
  if (parts > kMostParts) {
    refuse_data(name_, fmt::format("this zip archive holds {}", pluralize(parts, "file")),
                "unzip it; or if it is a workbook, copy the sheet into a new one");
  }
  for (std::int64_t i = 0; i < parts; ++i) {
    zip_stat_t status{};
    if (libzip.zip_stat_index(archive_.get(), i, 0, &status) == 0)
      stated_ += static_cast<double>(status.size);
  }
  if (stated_ > std::max(kHarmlessBytes, kMostInflation * static_cast<double>(size_)))
    refuse_as_inflated(stated_);
}

ZipArchive::Part ZipArchive::open(const std::string& part) {
  const auto& libzip = workbook_library<LibZip>(name_);
  std::int64_t index = libzip.zip_name_locate(archive_.get(), part.c_str(), 0);
  if (index < 0) index = libzip.zip_name_locate(archive_.get(), part.c_str(), ZIP_FL_NOCASE);
  Part opened(index < 0 ? nullptr : libzip.zip_fopen_index(archive_.get(), index, 0),
              libzip.zip_fclose);
  if (index >= 0 && !opened) refuse_as_damaged(libzip.zip_strerror(archive_.get()));
  return opened;
}

std::size_t ZipArchive::read(const Part& part, std::span<char> buffer) {
  const auto& libzip = workbook_library<LibZip>(name_);
  const std::int64_t count = libzip.zip_fread(part.get(), buffer.data(), buffer.size());
  if (count < 0) refuse_as_damaged(libzip.zip_file_strerror(part.get()));
  unpacked_ += static_cast<double>(count);
  if (unpacked_ > stated_) refuse_as_damaged("it unpacks to more than its directory says");
  return static_cast<std::size_t>(count);
}

std::int64_t ZipArchive::position() const {
  return static_cast<std::int64_t>(static_cast<double>(size_) * unpacked_ / std::max(stated_, 1.0));
}

void ZipArchive::refuse_as_damaged(const std::string& detail) const {
  refuse_data(name_, "the workbook is damaged: " + detail,
              "download or copy it again, or have a spreadsheet program save it anew");
}

void ZipArchive::refuse_as_inflated(double bytes) const {
  refuse_data(name_,
              fmt::format("this file of {} unpacks to {}, which is far more than a workbook does",
                          format_bytes(size_),
                          format_bytes(static_cast<std::int64_t>(std::min(bytes, 1e18)))),
              "if you trust it, save the sheet as CSV");
}

}  // namespace gpurun
