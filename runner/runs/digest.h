#pragma once

#include <span>
#include <string>
#include <string_view>

#include "trainer/data/store/hash.h"

namespace gpurun {

/// 32 hexadecimal digits, as run folders store them.
[[nodiscard]] inline std::string digest_of(std::string_view bytes) {
  Hash hash;
  hash.add_bytes(std::as_bytes(std::span(bytes)));
  return hash.digest();
}

}  // namespace gpurun
