#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "common/core/records.h"

namespace gpurun {

inline constexpr std::int64_t kLargestVocabulary = 1 << 26;

[[nodiscard]] constexpr Encoding token_encoding(std::int64_t vocabulary) {
  return vocabulary <= 1 << 16 ? Encoding::tokens16 : Encoding::tokens32;
}

/// Sets element `index` of a record that is an array of `Value`.
template <typename Value>
void put_value(std::span<std::byte> record, std::size_t index, Value value) {
  std::memcpy(record.data() + index * sizeof value, &value, sizeof value);
}

inline void put_token(std::span<std::byte> record, std::size_t index, Encoding encoding,
                      std::int32_t id) {
  if (encoding == Encoding::tokens16) {
    put_value(record, index, static_cast<std::uint16_t>(id));
  } else {
    put_value(record, index, id);
  }
}

}  // namespace gpurun
