#pragma once

#include <xxhash.h>

#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "common/core/owned.h"

namespace gpurun {

/// A 128-bit hash of a sequence of values. It guards against accidents, not against forgery.
class Hash {
 public:
  Hash() : state_(XXH3_createState()) {
    if (!state_) throw std::bad_alloc();
    XXH3_128bits_reset(state_.get());
  }

  void add_bytes(std::span<const std::byte> bytes) {
    XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
  }
  template <typename Value>
  requires std::is_arithmetic_v<Value> || std::is_enum_v<Value>
  void add(Value value) { add_bytes(std::as_bytes(std::span(&value, 1))); }
  /// With its length, so that ("ab", "c") and ("a", "bc") differ.
  void add(std::string_view text) {
    add(text.size());
    add_bytes(std::as_bytes(std::span(text)));
  }

  /// 32 hexadecimal digits.
  [[nodiscard]] std::string digest() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
    std::string digits;
    for (const std::uint64_t half : {hash.high64, hash.low64}) {
      for (int shift = 60; shift >= 0; shift -= 4) digits += "0123456789abcdef"[half >> shift & 15];
    }
    return digits;
  }

 private:
  Owned<XXH3_state_t*, XXH3_freeState> state_;
};

}  // namespace gpurun
