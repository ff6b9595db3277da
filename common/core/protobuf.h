#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace gpurun {

/// One message of Protocol Buffers, being written. A repeated field is written once for each value.
class Protobuf {
 public:
  /// Any signed or unsigned integer but the zigzag and fixed kinds; also an enum.
  Protobuf& integer(int field, std::int64_t value) {
    tag(field, kVarint);
    varint(static_cast<std::uint64_t>(value));
    return *this;
  }
  Protobuf& real(int field, float value) { return fixed(field, kFixed32, value); }
  Protobuf& real(int field, double value) { return fixed(field, kFixed64, value); }
  /// A string, or bytes.
  Protobuf& text(int field, std::string_view value) {
    tag(field, kSized);
    varint(value.size());
    bytes_ += value;
    return *this;
  }
  Protobuf& message(int field, const Protobuf& value) { return text(field, value.bytes_); }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  enum WireType { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

  void tag(int field, WireType type) { varint(static_cast<std::uint64_t>(field) << 3U | type); }

  void varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7U) bytes_ += static_cast<char>(value | 0x80U);
    bytes_ += static_cast<char>(value);
  }

  template <typename Real>
  Protobuf& fixed(int field, WireType type, Real value) {
    static_assert(std::endian::native == std::endian::little);
    tag(field, type);
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }

  std::string bytes_;
};

}  // namespace gpurun
