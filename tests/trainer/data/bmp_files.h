#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

namespace gpurun {

inline std::string little_endian(std::initializer_list<std::uint32_t> words) {
  return {reinterpret_cast<const char*>(words.begin()), 4 * words.size()};
}

/// With 8 bits a pixel, and each index its own grey.
inline std::string grey_bmp(std::uint32_t width, std::uint32_t height, const std::string& data,
                            std::uint32_t compression = 0) {
  std::string file = "BM" + little_endian({0, 0, 54 + 1024, 40, width, height, 8U << 16U | 1U,
                                           compression, 0, 0, 0, 0, 0});
  for (std::uint32_t grey = 0; grey < 256; ++grey) file += little_endian({grey * 0x010101});
  return file + data;
}

}  // namespace gpurun
