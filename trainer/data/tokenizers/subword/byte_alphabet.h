#pragma once

#include <array>
#include <cstdint>

// A byte-level vocabulary spells each byte as a visible character: as itself where Latin-1 shows
// it, and else as the next free one from U+0100 on.
namespace gpurun::subword {

inline constexpr std::array<char16_t, 256> kCharacterOfByte = [] {
  std::array<char16_t, 256> characters{};
  char16_t spare = 0x100;
  for (char16_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    characters[byte] = visible ? byte : spare++;
  }
  return characters;
}();

/// -1 for a character that stands for none.
inline constexpr std::array<std::int16_t, 0x144> kByteOfCharacter = [] {
  std::array<std::int16_t, 0x144> bytes{};
  bytes.fill(-1);
  for (std::int16_t byte = 0; byte < 256; ++byte) bytes[kCharacterOfByte[byte]] = byte;
  return bytes;
}();

}  // namespace gpurun::subword
