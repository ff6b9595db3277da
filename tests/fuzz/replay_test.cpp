// The fuzz targets without the fuzzer: on their seeds, on past findings, and on seeded mutations.
#include <gtest/gtest.h>

#include "common/core/random.h"
#include "tests/fuzz/target.h"

namespace gpurun::fuzz {

// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage): GoogleTest finds it.
void PrintTo(const Target& target, std::ostream* stream) { *stream << target.name; }

namespace {

namespace fs = std::filesystem;

std::string mutated(const Target& target, Random& random) {
  const auto any_of = [&](const std::vector<std::string>& texts) -> const std::string& {
    return texts[random.below(texts.size())];
  };
  std::string bytes = any_of(target.seeds);
  for (std::uint32_t edits = 1 + random.below(3); edits > 0; --edits) {
    const std::size_t at = random.below(bytes.size() + 1);
    const std::uint32_t edit = random.below(12);
    if (edit == 0) {
      bytes.resize(at);
    } else if (edit <= 2) {
      bytes.erase(at, 1 + random.below(8));
    } else if (edit <= 4) {
      const std::string& other = any_of(target.seeds);
      bytes.insert(at, other, random.below(other.size()), 1 + random.below(40));
    } else if (edit <= 7) {
      bytes.replace(at, 1, 1, static_cast<char>(random.bits()));
    } else {
      const std::string& word = any_of(target.words);
      bytes.replace(at, edit <= 9 ? word.size() : 0, word);
    }
  }
  return bytes;
}

using Reader = testing::TestWithParam<Target>;

TEST_P(Reader, AcceptsItsSeeds) {
  for (const std::string& seed : GetParam().seeds) {
    EXPECT_NO_THROW(GetParam().read(seed)) << testing::PrintToString(seed);
  }
}

TEST_P(Reader, ReadsOrRefusesPastFindingsAndMutations) {
  const Target& target = GetParam();
  const fs::path findings = fs::path(GPURUN_SOURCE_DIR) / "tests/fuzz/findings" / target.name;
  for (std::error_code error; const auto& entry : fs::directory_iterator(findings, error)) {
    EXPECT_NO_THROW(accepts(target, MappedFile(entry, Fault::system).text())) << entry;
  }

  constexpr int kTrials = 600;
  Random random(1, RandomStream::shuffle);
  int accepted = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const std::string bytes = mutated(target, random);
    ASSERT_NO_THROW(accepted += accepts(target, bytes) ? 1 : 0) << testing::PrintToString(bytes);
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, kTrials);
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Reader, testing::ValuesIn(all_targets()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace gpurun::fuzz
