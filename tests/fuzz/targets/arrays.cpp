#include <fmt/core.h>

#include <algorithm>

#include "tests/fuzz/target.h"
#include "trainer/data/sources/array/array_reader.h"

namespace gpurun::fuzz {
namespace {

using namespace std::string_literals;

enum ArrayVariant : unsigned {
  kTargets = 1,
  kEmbedding = 2,
  kConv1d = 4,
  kClasses = 8,
  kNumbers = 16
};

std::string npy(std::string_view type, std::string_view shape, std::string_view data,
                bool fortran = false, char version = 1) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n", type,
                  fortran ? "True" : "False", shape);
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY"s + version + '\0' + length + header + std::string(data);
}

std::string idx(char type, std::string_view axes, std::string_view data) {
  std::string file = {0, 0, type, static_cast<char>(axes.size())};
  for (const char size : axes) file += {0, 0, 0, size};
  return file.append(data);
}

/// The bytes are a job's inputs or its targets, beside a sound array with as many rows.
void read_array(std::string_view bytes, std::string_view other_format) {
  const unsigned variant = take_variant(bytes);
  const auto has = [&](ArrayVariant part) { return (variant & part) != 0; };
  if (bytes.starts_with(other_format)) return;
  const std::filesystem::path path = scratch_file("array", bytes);
  const std::int64_t rows = ArrayReader(path, path.parent_path()).header().rows();
  std::string values(std::min<std::int64_t>(rows, 1 << 12), '\0');
  for (std::size_t row = 0; row < values.size(); row += 3) values[row] = 1;
  const std::filesystem::path partner =
      scratch_file("partner", npy("|u1", fmt::format("{},", values.size()), values));

  DataRequest request{.places = {.file = "job.yaml"}};
  request.spec.train = {.inputs = has(kTargets) ? partner : path,
                        .targets = has(kTargets) ? path : partner};
  if (has(kEmbedding)) request.first_layer = FirstLayer::embedding;
  if (has(kConv1d)) request.first_layer = FirstLayer::conv1d;
  if (has(kClasses)) request.spec.task = Task::classification;
  if (has(kNumbers)) request.spec.task = Task::regression;
  prepare_and_check(request);
}

std::string array_seed(unsigned variant, const std::string& file) {
  return static_cast<char>(variant) + file;
}

}  // namespace

Target npy_target() {
  return {"npy",
          [](std::string_view bytes) { read_array(bytes, "\0\0"s); },
          {array_seed(0, npy("<f4", "2, 2", "abcdefghijklmnop")),
           array_seed(0, npy(">f8", "2,", "ABCDEFGHBCDEFGHI", false, 2)),
           array_seed(0, npy("|u1", "2, 2, 1, 3", "abcdefghijkl", true)),
           array_seed(0, gzipped(npy("<f2", "3, 1", "abcdef", false, 3))),
           array_seed(0, npy("|i1", "64, 1", std::string(60, 1) + "\x9d\x9d\x9d\2")),
           array_seed(kEmbedding, npy("<i2", "2, 2", "abcdefgh")),
           array_seed(kConv1d, npy("|b1", "2, 2, 2", "\1\0\1\1\0\0\1\0"s)),
           array_seed(kTargets, npy("<U1", "2,", "a\0\0\0\xe9\0\0\0"s)),
           array_seed(kTargets, npy("|S2", "2,", "a\0bc"s)),
           array_seed(kTargets, npy("|u1", "2, 2", "\1\0\0\1"s)),
           array_seed(kTargets | kNumbers, npy("<i4", "2, 2", "abcdefghijklmnop", true))},
          {"<f2",   "<f4", ">f8",        "<i8",      ">u8",
           "|b1",   "|O",  "<U4096",     "|S9",      "True",
           "False", "[('", "2147483647", "67108864", "9223372036854775807",
           "-1",    "L",   ", ",         "()",       "\0\0\x80\x7f"s}};
}

Target idx_target() {
  return {"idx",
          [](std::string_view bytes) { read_array(bytes, "\x93NUM"); },
          {array_seed(0, idx(0x08, "\2\2\3", "abcdefghijkl")),
           array_seed(0, gzipped(idx(0x09, "\3", "abc"))),
           array_seed(0, idx(0x0d, "\2\2", "abcdefghijklmnop")),
           array_seed(0, idx(0x09, std::string(1, 64), std::string(60, 1) + "\x9d\x9d\x9d\2")),
           array_seed(kEmbedding, idx(0x0b, "\2\2", "abcdefgh")),
           array_seed(kConv1d, idx(0x0c, "\2\1\1", "abcdefgh")),
           array_seed(kTargets, idx(0x08, "\3", "aba")),
           array_seed(kTargets, idx(0x0e, "\2", "ABCDEFGHBCDEFGHI"))},
          {"\0\0\x08\3"s, "\0\0\x0e\4"s, "\0\0\0\0"s, "\0\0\0\1"s, "\x7f\xff\xff\xff",
           "\xff\xff\xff\xff", "\4\0\0\0"s, "\x7f\x80\0\0"s, "\x1f\x8b\x08"}};
}

}  // namespace gpurun::fuzz
