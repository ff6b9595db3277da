#pragma once

#include <gtest/gtest.h>
#include <zlib.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "common/core/random.h"
#include "trainer/data/dataset.h"

namespace gpurun {

using Strings = std::vector<std::string>;

template <typename Value>
std::vector<Value> values_of(std::span<const std::byte> bytes) {
  std::vector<Value> values(bytes.size() / sizeof(Value));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), values.size() * sizeof(Value));
  return values;
}

/// One row of floats as the first layer sees it, with its slots expanded.
inline std::vector<float> dense_row(const Records& records, std::int64_t row) {
  const RecordFormat& format = records.format;
  const auto record = records.inputs.subspan(row * format.input_bytes(), format.input_bytes());
  std::vector<float> dense = values_of<float>(record.first(format.values * 4));
  dense.resize(format.width);
  for (const std::int32_t slot : values_of<std::int32_t>(record.last(format.slots * 4))) {
    dense.at(slot) = 1;
  }
  return dense;
}

/// How many validation rows have the input of a training row.
inline int inputs_on_both_sides(const Dataset& dataset) {
  const auto input = [](const Records& records, std::int64_t row) {
    const std::int64_t size = records.format.input_bytes();
    return values_of<char>(records.inputs.subspan(row * size, size));
  };
  int count = 0;
  for (std::int64_t row = 0; row < dataset.validation.rows; ++row) {
    bool found = false;
    for (std::int64_t other = 0; other < dataset.train.rows && !found; ++other) {
      found = input(dataset.train, other) == input(dataset.validation, row);
    }
    count += found ? 1 : 0;
  }
  return count;
}

/// The messages of the notices and warnings with this cause.
inline std::string said(const Dataset& dataset, std::string_view cause) {
  std::string messages;
  for (const auto* list : {&dataset.notices, &dataset.warnings}) {
    for (const Notice& notice : *list) {
      if (notice.cause == cause) messages += notice.message + "\n";
    }
  }
  return messages;
}

inline Strings uses_of(const Dataset& dataset) {
  Strings uses;
  for (const ColumnUse& column : dataset.columns) uses.push_back(column.use);
  return uses;
}

inline testing::AssertionResult mentions(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "\"" << part << "\" is not in: " << text;
}

/// The text of the error with which the request is refused.
inline std::string refusal(const DataRequest& request) {
  try {
    static_cast<void>(prepare_dataset(request));
  } catch (const Error& error) {
    EXPECT_EQ(exit_code(error.fault()), 2) << error.what();
    return error.what();
  }
  return "it was accepted";
}

inline std::string content_of(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

/// Changes, inserts or removes a few bytes, or cuts the end off.
inline std::string mangled(std::string bytes, Random& random) {
  constexpr std::string_view kLikely = "\",;\t|\n\r 019.-e()'";
  for (std::uint32_t edits = 1 + random.below(5); edits > 0 && !bytes.empty(); --edits) {
    const std::size_t at = random.below(bytes.size());
    const char byte = random.below(5) == 0 ? static_cast<char>(random.bits())
                                           : kLikely[random.below(kLikely.size())];
    const std::uint32_t edit = random.below(10);
    if (edit == 0) bytes.resize(at);
    if (edit >= 1 && edit <= 2) bytes.erase(at, 1 + random.below(4));
    if (edit >= 3 && edit <= 4) bytes.insert(at, 1, byte);
    if (edit >= 5) bytes[at] = byte;
  }
  return bytes;
}

/// A scratch folder with a cache of its own.
class DataTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = std::filesystem::temp_directory_path() / "gpurun-data-XXXXXX";
    ASSERT_NE(::mkdtemp(name.data()), nullptr);
    folder = name;
    ::setenv("XDG_CACHE_HOME", (folder / "cache").c_str(), 1);
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  [[nodiscard]] std::filesystem::path cache() const { return folder / "cache" / "gpurun"; }

  std::filesystem::path write(const std::string& name, std::string_view bytes) {
    std::filesystem::path path = folder / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  std::string gzipped(std::string_view bytes) {
    const std::filesystem::path path = folder / "packing";
    gzFile file = gzopen(path.c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return content_of(path);
  }

  /// A job on train.csv, with the target `y` and no validation.
  DataRequest table(std::string_view text) {
    DataRequest request{.places = {.file = "job.yaml"}};
    request.spec.train.files = {write("train.csv", text)};
    request.spec.target = {"y"};
    request.spec.validation.fraction = 0;
    return request;
  }

  /// The resolved section must give the same content, and not by way of the cache.
  void expect_reproducible(DataRequest request, const Dataset& dataset) {
    std::filesystem::remove_all(cache());
    request.spec = dataset.resolved;
    EXPECT_EQ(prepare_dataset(request).fingerprint, dataset.fingerprint);
  }

  std::filesystem::path folder;
};

}  // namespace gpurun
