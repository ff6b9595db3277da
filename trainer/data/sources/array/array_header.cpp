#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "common/core/units.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/array/array_reader.h"
#include "trainer/data/sources/file_types.h"
#include "trainer/data/split.h"

namespace gpurun {
namespace {

using Kind = ElementType::Kind;

constexpr std::int64_t kLongestHeader = 1 << 20;
constexpr std::int64_t kLongestLabel = 4096;

[[noreturn]] void refuse_header(const ByteStream& stream, std::string_view fault) {
  refuse_data(stream.name(), fmt::format("the array's header {}", fault),
              "copy or save the file again");
}

std::string read_bytes(ByteStream& stream, std::int64_t count) {
  std::string bytes(count, '\0');
  if (stream.read(bytes) != bytes.size()) refuse_header(stream, "is truncated");
  return bytes;
}

std::int64_t read_count(ByteStream& stream, int size, std::endian order) {
  std::string bytes = read_bytes(stream, size);
  if (order == std::endian::little) std::ranges::reverse(bytes);
  std::int64_t count = 0;
  for (const char byte : bytes) count = count * 256 + static_cast<unsigned char>(byte);
  return count;
}

void skip(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

/// What follows a key of the Python dictionary that an NPY header is.
std::string_view header_entry(const ByteStream& stream, std::string_view header,
                              std::string_view key) {
  const std::size_t at = header.find(key);
  if (at == std::string_view::npos) refuse_header(stream, fmt::format("lacks '{}'", key));
  header.remove_prefix(at + key.size());
  skip(header, "'\"");
  skip(header, ": ");
  return header;
}

ElementType npy_type(const ByteStream& stream, std::string_view text) {
  if (text.starts_with('[')) {
    refuse_data(stream.name(), "the array has named fields",
                "save a plain array of numbers, or a CSV file");
  }
  skip(text, "'\"");
  const std::string_view name = text.substr(0, text.find_first_of("'\""));
  text = name;
  skip(text, "<>|=");
  const char letter = text.empty() ? ' ' : text.front();
  ElementType type{.size = 0, .big_endian = name.starts_with('>')};
  if (!text.empty()) std::from_chars(text.data() + 1, text.data() + text.size(), type.size);
  const bool word = type.size == 2 || type.size == 4 || type.size == 8;
  if (letter == 'b' && type.size == 1) {
    type.kind = Kind::boolean;
  } else if ((letter == 'i' || letter == 'u') && (word || type.size == 1)) {
    type.kind = letter == 'i' ? Kind::signed_integer : Kind::unsigned_integer;
  } else if (letter == 'f' && word) {
    type.kind = Kind::real;
  } else if ((letter == 'S' || letter == 'U') && type.size > 0 && type.size <= kLongestLabel) {
    type.kind = letter == 'S' ? Kind::bytes : Kind::unicode;
    if (letter == 'U') type.size *= 4;
  } else {
    refuse_data(stream.name(),
                letter == 'O' ? "the array holds Python objects"
                              : fmt::format("gpurun does not read the dtype {}", excerpt(name)),
                "save it after .astype('float32'), or labels after .astype(str)");
  }
  return type;
}

ArrayHeader read_npy(ByteStream& stream) {
  const std::string rest = read_bytes(stream, 4);  // "PY", and the version.
  if (!rest.starts_with("PY") || rest[2] < 1 || rest[2] > 3) {
    refuse_header(stream, "is not that of NPY version 1, 2 or 3");
  }
  const int length_bytes = rest[2] == 1 ? 2 : 4;
  const std::int64_t length = read_count(stream, length_bytes, std::endian::little);
  if (length > kLongestHeader) refuse_header(stream, "is longer than the limit of 1 MiB");
  const std::string text = read_bytes(stream, length);

  ArrayHeader header{.type = npy_type(stream, header_entry(stream, text, "descr")),
                     .bytes = 8 + length_bytes + length};
  const std::string_view order = header_entry(stream, text, "fortran_order");
  header.fortran_order = order.starts_with("True");
  if (!header.fortran_order && !order.starts_with("False")) refuse_header(stream, "is damaged");
  std::string_view shape = header_entry(stream, text, "shape");
  for (skip(shape, "( "); !shape.starts_with(')'); skip(shape, "L, ")) {
    std::int64_t size = 0;
    const auto [end, error] = std::from_chars(shape.data(), shape.data() + shape.size(), size);
    if (error != std::errc() || size < 0) refuse_header(stream, "has a damaged shape");
    header.shape.push_back(size);
    shape.remove_prefix(end - shape.data());
  }
  return header;
}

ArrayHeader read_idx(ByteStream& stream, char code, unsigned char axes) {
  ArrayHeader header{.bytes = 4 + 4 * axes};
  constexpr auto kTypes = std::to_array<std::pair<char, ElementType>>({
      {0x08, {Kind::unsigned_integer, 1, true}},
      {0x09, {Kind::signed_integer, 1, true}},
      {0x0b, {Kind::signed_integer, 2, true}},
      {0x0c, {Kind::signed_integer, 4, true}},
      {0x0d, {Kind::real, 4, true}},
      {0x0e, {Kind::real, 8, true}},
  });
  const auto* known = std::ranges::find(kTypes, code, &std::pair<char, ElementType>::first);
  if (known == kTypes.end()) refuse_header(stream, "names no type of the IDX format");
  header.type = known->second;
  for (int axis = 0; axis < axes; ++axis) {
    header.shape.push_back(read_count(stream, 4, std::endian::big));
  }
  return header;
}

void check_shape(const ByteStream& stream, const ArrayHeader& header) {
  const auto& shape = header.shape;
  if (shape.empty() || shape.size() > 4 || std::count(shape.begin(), shape.end(), 0) > 0) {
    refuse_data(stream.name(), fmt::format("the array has the shape {}", header.shape_text()),
                "save one to four axes, none empty, with the rows along the first");
  }
  double values = 1;
  for (std::size_t axis = 1; axis < shape.size(); ++axis)
    values *= static_cast<double>(shape[axis]);
  if (header.rows() > kMostRows || values > (header.type.is_text() ? 1 : kWidestRow)) {
    refuse_data(
        stream.name(),
        fmt::format("the shape {} is beyond the limit of {} rows of {} numbers or one label",
                    header.shape_text(), format_count(kMostRows), format_count(kWidestRow)),
        "check that the file is whole, and that its first axis counts the rows");
  }
}

}  // namespace

std::int64_t ArrayHeader::row_values() const {
  std::int64_t values = 1;
  for (std::size_t axis = 1; axis < shape.size(); ++axis) values *= shape[axis];
  return values;
}

std::string ArrayHeader::shape_text() const {
  std::string text;
  const std::size_t shown = std::min<std::size_t>(shape.size(), 8);
  for (std::size_t i = 0; i < shown; ++i) text += fmt::format("{}{}", i == 0 ? "" : ", ", shape[i]);
  return fmt::format("[{}{}]", text, shown < shape.size() ? ", ..." : "");
}

ArrayHeader read_array_header(ByteStream& stream) {
  std::string magic(4, ' ');
  magic.resize(stream.read(magic));
  ArrayHeader header;
  if (magic == "\x93NUM") {
    header = read_npy(stream);
  } else if (magic.size() == 4 && magic[0] == 0 && magic[1] == 0) {
    header = read_idx(stream, magic[2], static_cast<unsigned char>(magic[3]));
  } else {
    std::string more(32, ' ');
    stream.read(more);
    refuse_foreign_format(magic + more, stream.name());
    refuse_data(stream.name(), magic.empty() ? "the file is empty" : "this is no NPY or IDX array",
                "save the array with numpy.save; a table is named directly, as in `train: FILE`");
  }
  check_shape(stream, header);
  return header;
}

}  // namespace gpurun
