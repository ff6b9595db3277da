#include "trainer/data/images/decoder.h"

namespace gpurun {

int exif_orientation(std::string_view exif) {
  constexpr std::string_view kLabel("Exif\0\0", 6);
  constexpr std::uint32_t kOrientationTag = 0x112;
  constexpr std::uint32_t kLongType = 4;
  constexpr std::size_t kEntryBytes = 12;
  if (exif.starts_with(kLabel)) exif.remove_prefix(kLabel.size());
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return 1;
  const auto number = [&](std::size_t at, std::size_t size) {
    return number_at(exif, at, size, big_endian);
  };
  // Only the first directory describes the image; the next is its thumbnail's.
  const std::size_t directory = number(4, 4);
  std::size_t at = directory + 2;
  for (std::uint32_t left = number(directory, 2); left > 0 && at + kEntryBytes <= exif.size();
       --left, at += kEntryBytes) {
    if (number(at, 2) != kOrientationTag) continue;
    const std::uint32_t value = number(at + 8, number(at + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace gpurun
