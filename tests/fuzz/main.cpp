// What libFuzzer calls. It leaves alone the options that start with two dashes.
#include <fmt/core.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <span>

#include "tests/fuzz/target.h"

namespace {

using gpurun::fuzz::Target;

Target& chosen() {
  static Target target;
  return target;
}

/// Writes the folder `seeds` and the file `dictionary`.
void write_material(const Target& target, const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder / "seeds");
  for (std::size_t i = 0; i < target.seeds.size(); ++i) {
    std::ofstream(folder / "seeds" / std::to_string(i), std::ios::binary) << target.seeds[i];
  }
  std::ofstream dictionary(folder / "dictionary");
  for (const std::string& word : target.words) {
    dictionary << '"';
    for (const unsigned char byte : word) dictionary << fmt::format("\\x{:02x}", byte);
    dictionary << "\"\n";
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming,readability-non-const-parameter): libFuzzer's.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::vector<Target> targets = gpurun::fuzz::all_targets();
  std::string folder;
  for (const std::string_view word : std::span(*argv, *argc)) {
    if (word.starts_with("--write=")) folder = word.substr(word.find('=') + 1);
    for (const Target& target : targets) {
      if (word == "--target=" + target.name) chosen() = target;
    }
  }
  if (chosen().name.empty()) {
    fmt::print(stderr, "give --target=NAME, with one of these names:\n");
    for (const Target& target : targets) fmt::print("{}\n", target.name);
    std::exit(2);
  }
  if (!folder.empty()) write_material(chosen(), folder);
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  gpurun::fuzz::accepts(chosen(), {reinterpret_cast<const char*>(data), size});
  return 0;
}
