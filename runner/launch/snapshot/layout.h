#pragma once

#include <cstddef>
#include <cstdint>

// A snapshot's folder, as both gpurun and the preloaded library know it.
namespace gpurun::snapshot {

/// Gives the folder to the library.
inline constexpr const char* kVariable = "GPURUN_SNAPSHOT";
/// Below it, each copy has the absolute path of its original.
inline constexpr const char* kCopies = "/files";
/// The sorted keys of what the snapshot holds, so that any other path costs no system call.
inline constexpr const char* kIndex = "/index";
/// Has an empty file, named by its key, for each path that a program has written. From then on
/// the original counts. The mark of code ends in `-` and the name of the run that it holds for.
inline constexpr const char* kMarks = "/marks/";
/// The mark of a run whose program has opened a copy, before that `-`.
inline constexpr const char* kUsed = "used";

enum class Kind : std::uint8_t {
  name,  ///< The last part of a path that is any of the others.
  folder,
  code,
  configuration,
  added,  ///< A module that a program has created. It is only ever a mark.
};

/// FNV-1a
constexpr std::uint64_t key_of(Kind kind, const char* text, std::size_t size) {
  constexpr std::uint64_t kPrime = 0x100000001B3;
  std::uint64_t key = (0xCBF29CE484222325 ^ static_cast<std::uint64_t>(kind)) * kPrime;
  for (std::size_t i = 0; i < size; ++i) key = (key ^ static_cast<unsigned char>(text[i])) * kPrime;
  return key;
}

}  // namespace gpurun::snapshot
