#include "trainer/data/sources/array/array_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "common/core/units.h"
#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/store/temporary_file.h"

namespace gpurun {
namespace {

static_assert(std::endian::native == std::endian::little);

using Kind = ElementType::Kind;

constexpr std::int64_t kBlockBytes = 1 << 18;
/// Deflate cannot spend less than two bits on 258 bytes.
constexpr std::int64_t kMostGzipRatio = 1032;

template <typename Value>
Value load(const char* at, bool big_endian) {
  std::array<char, sizeof(Value)> bytes{};
  std::memcpy(bytes.data(), at, sizeof(Value));
  if (big_endian) std::ranges::reverse(bytes);
  return std::bit_cast<Value>(bytes);
}

/// IEEE binary16.
struct Half {
  std::uint16_t bits;

  explicit operator double() const {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    double size =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
    if (exponent == 31) size = fraction == 0 ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
    return bits >> 15 != 0 ? -size : size;
  }
};

template <typename Value>
void widen(const char* from, bool big_endian, std::span<double> to) {
  if (big_endian) {
    for (std::size_t i = 0; i < to.size(); ++i) {
      to[i] = static_cast<double>(load<Value>(from + i * sizeof(Value), true));
    }
  } else {
    for (std::size_t i = 0; i < to.size(); ++i) {
      to[i] = static_cast<double>(load<Value>(from + i * sizeof(Value), false));
    }
  }
}

void widen(const ElementType& type, const char* from, std::span<double> to) {
  // By size: 1, 2, 4 and 8 bytes.
  constexpr std::array kSigned = {&widen<std::int8_t>, &widen<std::int16_t>, &widen<std::int32_t>,
                                  &widen<std::int64_t>};
  constexpr std::array kUnsigned = {&widen<std::uint8_t>, &widen<std::uint16_t>,
                                    &widen<std::uint32_t>, &widen<std::uint64_t>};
  constexpr std::array kReal = {&widen<Half>, &widen<float>, &widen<double>};
  const int rank = std::countr_zero(static_cast<std::uint64_t>(type.size));
  const auto& integers = type.kind == Kind::signed_integer ? kSigned : kUnsigned;
  (type.kind == Kind::real ? kReal[rank - 1] : integers[rank])(from, type.big_endian, to);
}

}  // namespace

ArrayReader::ArrayReader(const std::filesystem::path& path, std::filesystem::path scratch_folder)
    : stream_(path),
      header_(read_array_header(stream_)),
      scratch_folder_(std::move(scratch_folder)),
      row_bytes_(header_.row_values() * header_.type.size) {
  // What the header claims is not believed, and given no memory, if the file cannot hold it.
  if (stream_.is_pipe()) return;
  const std::int64_t size = stream_.size();
  const std::int64_t expected = header_.rows() * row_bytes_;
  if (!stream_.is_gzip()) {
    if (size - header_.bytes < expected) refuse_truncated(format_count(size - header_.bytes));
  } else if (expected / kMostGzipRatio > size) {
    refuse_truncated(fmt::format("{} packed ones", format_count(size)));
  }
}

void ArrayReader::refuse_truncated(const std::string& found) const {
  refuse_data(
      name(),
      fmt::format("the array is truncated: its shape {} takes {}, and there are {}",
                  header_.shape_text(), pluralize(header_.rows() * row_bytes_, "byte"), found),
      "download, copy or save the file again");
}

std::string ArrayReader::where() const { return fmt::format("{}[{}]", name(), row_ - 1); }

void ArrayReader::read_exactly(std::span<char> bytes) {
  const std::size_t count = stream_.read(bytes);
  bytes_read_ += static_cast<std::int64_t>(count);
  const std::int64_t expected = header_.rows() * row_bytes_;
  if (count < bytes.size()) refuse_truncated(format_count(bytes_read_));
  // Reading on to the end also makes gzip compare its checksum.
  if (std::array<char, 1> extra{}; bytes_read_ == expected && stream_.read(extra) > 0) {
    refuse_data(name(),
                fmt::format("the file goes on after its array of shape {}", header_.shape_text()),
                "save one array in each file");
  }
}

void ArrayReader::copy_to_scratch() {
  TemporaryFile copy(scratch_folder_);
  copy.require_room(header_.rows() * row_bytes_);
  std::vector<char> piece;
  for (const std::int64_t total = header_.rows() * row_bytes_; bytes_read_ < total;) {
    const std::int64_t offset = bytes_read_;
    piece.resize(std::min(kBlockBytes, total - offset));
    read_exactly(piece);
    copy.write_at(offset, std::as_bytes(std::span(piece)));
  }
  fortran_ = MappedFile(copy.path(), Fault::system);
}

void ArrayReader::gather_block(std::int64_t rows) {
  if (row_ == 0) copy_to_scratch();
  std::array<std::int64_t, 3> axes = {1, 1, 1};
  std::copy(header_.shape.begin() + 1, header_.shape.end(), axes.begin());
  const std::int64_t size = header_.type.size;
  for (std::int64_t value = 0; value < header_.row_values(); ++value) {
    const std::int64_t i = value / (axes[1] * axes[2]);
    const std::int64_t j = value / axes[2] % axes[1];
    const std::int64_t k = value % axes[2];
    const std::int64_t first = (i + axes[0] * (j + axes[1] * k)) * header_.rows() + row_;
    for (std::int64_t row = 0; row < rows; ++row) {
      std::memcpy(&block_[row * row_bytes_ + value * size], &fortran_.bytes()[(first + row) * size],
                  size);
    }
  }
}

void ArrayReader::load_block() {
  const bool gathered = header_.fortran_order && header_.row_values() > 1;
  // A gathered block touches every page of the copy, so it had better be large.
  const std::int64_t bytes = gathered ? 32 * kBlockBytes : kBlockBytes;
  const std::int64_t rows = std::clamp<std::int64_t>(bytes / row_bytes_, 1, header_.rows() - row_);
  block_.resize(rows * row_bytes_);
  block_used_ = 0;
  if (gathered) {
    gather_block(rows);
  } else {
    read_exactly(block_);
  }
}

std::span<const char> ArrayReader::next_bytes() {
  ensure(row_ < header_.rows(), "an array is not read past its end");
  if (block_used_ == block_.size()) load_block();
  ++row_;
  block_used_ += row_bytes_;
  return std::span(block_).subspan(block_used_ - row_bytes_, row_bytes_);
}

std::span<const double> ArrayReader::next_numbers() {
  if (header_.type.is_text()) {
    refuse_data(name(), "the array holds text where numbers are needed",
                "save numbers; text belongs in a column of a table");
  }
  const char* bytes = next_bytes().data();
  numbers_.resize(header_.row_values());
  widen(header_.type, bytes, numbers_);
  for (const double& value : numbers_) {
    if (std::abs(value) <= std::numeric_limits<float>::max()) continue;
    refuse_data(where(),
                fmt::format("value {} of this row is {}, which is not a finite float32",
                            &value - numbers_.data(), value),
                "replace such values, as numpy.nan_to_num does, or remove their rows");
  }
  return numbers_;
}

std::string ArrayReader::next_label() {
  const ElementType& type = header_.type;
  if (!type.is_text()) {
    const double value = next_numbers().front();
    if (type.kind == Kind::boolean) return value != 0 ? "True" : "False";
    if (value != std::floor(value) || std::abs(value) >= 0x1p53) {
      refuse_data(where(), fmt::format("{} cannot be the number of a class", value),
                  "set `data.task: regression`, or save whole numbers below 2^53");
    }
    return std::to_string(static_cast<std::int64_t>(value));
  }
  const std::span<const char> bytes = next_bytes();
  std::string label;
  if (type.kind == Kind::bytes) label.assign(bytes.begin(), bytes.end());
  for (std::size_t at = 0; type.kind == Kind::unicode && at < bytes.size(); at += 4) {
    append_utf8(std::min<char32_t>(load<char32_t>(&bytes[at], type.big_endian), 0x110000), label);
  }
  label.erase(label.find_last_not_of('\0') + 1);
  if (label.empty() || find_non_text(label) != std::string::npos) {
    refuse_data(where(), fmt::format("the label {} is empty, or not UTF-8", excerpt(label)),
                "correct the label, or remove its row");
  }
  return label;
}

}  // namespace gpurun
