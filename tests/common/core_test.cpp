#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <limits>
#include <map>
#include <numeric>
#include <thread>

#include "common/core/descriptor.h"
#include "common/core/error.h"
#include "common/core/files.h"
#include "common/core/philox.h"
#include "common/core/random.h"
#include "common/core/shares.h"
#include "common/core/units.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

Diagnosis diagnosis_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.diagnoses().front();
  }
  ADD_FAILURE() << "nothing was thrown";
  return {};
}

TEST(Error, ShowsPlaceCauseAndRemedyOfEachDiagnosis) {
  const Error error(std::vector<Diagnosis>{{Fault::invalid_data, "a.csv:3", "ragged", "mend it"},
                                           {Fault::system, "", "no place, no remedy", ""}});
  EXPECT_STREQ(error.what(), "a.csv:3: ragged\n  fix: mend it\nno place, no remedy");
  EXPECT_EQ(error.fault(), Fault::invalid_data);
  EXPECT_EQ(Error(std::vector<Diagnosis>{}).fault(), Fault::internal);
}

TEST(Error, FaultsHaveStableNamesAndExitCodes) {
  const struct {
    Fault fault;
    const char* name;
    int code;
  } cases[] = {{Fault::invalid_job, "invalid_job", 2},
               {Fault::invalid_data, "invalid_data", 2},
               {Fault::missing_resource, "missing_resource", 3},
               {Fault::diverged, "diverged", 1},
               {Fault::peer_lost, "peer_lost", 1},
               {Fault::device_fault, "device_fault", 1},
               {Fault::collective_failed, "collective_failed", 1},
               {Fault::system, "system", 1},
               {Fault::internal, "internal", 1}};
  for (const auto& c : cases) {
    EXPECT_EQ(name_of(c.fault), c.name);
    EXPECT_EQ(fault_named(c.name), c.fault);
    EXPECT_EQ(exit_code(c.fault), c.code);
  }
  EXPECT_EQ(fault_named("from_a_later_release"), Fault::internal);
}

TEST(Error, AFailedSystemCallGetsItsTextAndARemedy) {
  const Diagnosis found = diagnosis_of([] {
    errno = ENOSPC;
    throw_errno("runs/a", "write");
  });
  EXPECT_EQ(found.fault, Fault::system);
  EXPECT_EQ(found.where, "runs/a");
  EXPECT_EQ(found.cause, "cannot write: No space left on device");
  EXPECT_TRUE(found.remedy.starts_with("free some space"));
}

TEST(Error, ABrokenInvariantNamesItsSourceFile) {
  EXPECT_NO_THROW(ensure(true, "all is well"));
  const Diagnosis found = diagnosis_of([] { ensure(false, "all is well"); });
  EXPECT_EQ(found.fault, Fault::internal);
  EXPECT_TRUE(found.where.starts_with("core_test.cpp:")) << found.where;
}

class Files : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "gpurun-files-XXXXXX";
    ASSERT_NE(::mkdtemp(name.data()), nullptr);
    folder = name;
  }
  void TearDown() override { fs::remove_all(folder); }
  [[nodiscard]] auto entries() const { return std::distance(fs::directory_iterator(folder), {}); }

  fs::path folder;
};

TEST_F(Files, ReplacingAFileLeavesItsReadersTheOldContent) {
  write_atomically(folder / "a", "first");
  const MappedFile before(folder / "a", Fault::system);
  write_atomically(folder / "a", "");
  EXPECT_EQ(before.text(), "first");
  EXPECT_EQ(MappedFile(folder / "a", Fault::system).text(), "");
  EXPECT_EQ(entries(), 1);
}

TEST_F(Files, AFailedWriteLeavesNoDraft) {
  fs::create_directory(folder / "taken");
  EXPECT_THROW(write_atomically(folder / "taken", "x"), Error);
  EXPECT_THROW(write_atomically(folder / "absent" / "a", "x"), Error);
  EXPECT_EQ(entries(), 1);
}

TEST_F(Files, WritersAtOnceNeverMixTheirBytes) {
  const auto write_often = [&](char fill) {
    for (int i = 0; i < 5; ++i) write_atomically(folder / "a", std::string(100'000, fill));
  };
  std::thread other(write_often, 'a');
  write_often('b');
  other.join();
  const MappedFile file(folder / "a", Fault::system);
  EXPECT_EQ(file.text(), std::string(100'000, file.text().front()));
}

TEST_F(Files, OnlyARegularFileCanBeMapped) {
  ASSERT_EQ(::mkfifo((folder / "pipe").c_str(), 0600), 0);
  const auto problem = [](const fs::path& path) {
    return diagnosis_of([&] { const MappedFile file(path, Fault::invalid_data); });
  };
  EXPECT_EQ(problem(folder).cause, "this is a folder, not a file");
  EXPECT_EQ(problem(folder / "pipe").cause, "this is not a regular file");
  EXPECT_EQ(problem(folder / "absent").cause, "cannot open it: No such file or directory");
  EXPECT_EQ(problem(folder / "absent").fault, Fault::invalid_data);
}

TEST_F(Files, ADescriptorIsClosedOnceByItsLastOwner) {
  const int number = ::open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  {
    Descriptor last;
    {
      Descriptor first(number);
      last = std::move(first);
    }
    EXPECT_NE(::fcntl(number, F_GETFD), -1);
  }
  EXPECT_EQ(::fcntl(number, F_GETFD), -1);
}

// The philox4x32 rows for 10 rounds in Random123's kat_vectors.
TEST(Philox, GivesThePublishedKnownAnswers) {
  using Words = std::array<unsigned, 4>;
  const struct {
    Words counter;
    unsigned long long key;
    Words expected;
  } cases[] = {
      {{0, 0, 0, 0}, 0, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
      {{~0U, ~0U, ~0U, ~0U}, ~0ULL, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
      {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
       0x299f31d0'a4093822,
       {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
  };
  for (const auto& c : cases) {
    const PhiloxWords out = philox(c.key, {c.counter[0], c.counter[1], c.counter[2], c.counter[3]});
    EXPECT_EQ((Words{out.x, out.y, out.z, out.w}), c.expected);
  }
}

TEST(Philox, TheUnitIntervalLeavesOutOne) {
  EXPECT_EQ(unit_interval(0), 0.0F);
  EXPECT_EQ(unit_interval(1U << 31U), 0.5F);
  EXPECT_EQ(unit_interval(~0U), std::nextafter(1.0F, 0.0F));
}

TEST(Random, IsPhiloxCountingBlocksUnderItsIndexAndPurpose) {
  Random random(77, RandomStream::shuffle, 5);
  for (unsigned block = 0; block < 3; ++block) {
    const PhiloxWords words = philox(77, {block, 0, 5, 2});
    for (const unsigned word : {words.x, words.y, words.z, words.w}) EXPECT_EQ(random.bits(), word);
  }
}

TEST(Random, BelowHasNoBiasEvenForAHugeBound) {
  // Scaling without rejection would give multiples of three half of the time.
  Random random(1, RandomStream::split);
  int multiples = 0;
  for (int i = 0; i < 30'000; ++i) multiples += random.below(3U << 30U) % 3 == 0 ? 1 : 0;
  EXPECT_NEAR(multiples, 10'000, 400);
  EXPECT_EQ(random.below(1), 0U);
}

TEST(Random, UniformAndNormalHaveTheRightMoments) {
  constexpr int kDraws = 100'000;
  Random random(2, RandomStream::weights);
  const auto moment = [&](float (Random::*draw)(), int power) {
    double sum = 0;
    for (int i = 0; i < kDraws; ++i) sum += std::pow((random.*draw)(), power);
    return sum / kDraws;
  };
  EXPECT_NEAR(moment(&Random::uniform, 1), 1.0 / 2, 0.005);
  EXPECT_NEAR(moment(&Random::uniform, 2), 1.0 / 3, 0.005);
  EXPECT_NEAR(moment(&Random::normal, 1), 0, 0.015);
  EXPECT_NEAR(moment(&Random::normal, 2), 1, 0.02);
  EXPECT_NEAR(moment(&Random::normal, 4), 3, 0.15);
}

TEST(Random, ShuffleMakesEveryOrderEquallyLikely) {
  Random random(3, RandomStream::shuffle);
  random.shuffle({});
  std::map<std::vector<std::uint32_t>, int> seen;
  for (int i = 0; i < 12'000; ++i) {
    std::vector<std::uint32_t> order = {0, 1, 2};
    random.shuffle(order);
    ++seen[order];
  }
  EXPECT_EQ(seen.size(), 6U);
  for (const auto& [order, count] : seen) EXPECT_NEAR(count, 2000, 170);
}

TEST(Shares, FollowTheSpeeds) {
  const struct {
    std::int64_t rows;
    std::vector<double> speeds;
    std::vector<std::int64_t> expected;
  } cases[] = {{128, {1}, {128}},   {128, {1, 1, 1}, {43, 43, 42}}, {2, {1, 1, 1}, {1, 1, 0}},
               {0, {1, 1}, {0, 0}}, {100, {0.5, 2}, {20, 80}},      {3, {1, 100}, {0, 3}}};
  for (const auto& c : cases) EXPECT_EQ(divide_batch(c.rows, c.speeds), c.expected);
  EXPECT_THROW(static_cast<void>(divide_batch(4, {})), Error);
}

TEST(Shares, CoverTheBatchAndNeverShrinkAsItGrows) {
  Random random(4, RandomStream::split);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<double> speeds(1 + random.below(7));
    // Tenths make ties that rounding could break either way.
    for (double& speed : speeds) {
      speed = trial % 2 == 0 ? 0.1 * (1 + random.below(9)) : 0.01 + random.uniform();
    }
    std::vector<std::int64_t> before(speeds.size());
    for (std::int64_t rows = 1; rows <= 200; ++rows) {
      const std::vector<std::int64_t> shares = divide_batch(rows, speeds);
      ASSERT_EQ(std::accumulate(shares.begin(), shares.end(), std::int64_t{0}), rows);
      ASSERT_TRUE(std::ranges::equal(before, shares, std::less_equal<>()))
          << rows << " rows at speeds " << testing::PrintToString(speeds);
      before = shares;
    }
  }
}

TEST(Units, BytesTakeTheLargestBinaryUnit) {
  EXPECT_EQ(format_bytes(0), "0 B");
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1024), "1.0 KiB");
  EXPECT_EQ(format_bytes(3 << 19), "1.5 MiB");
  EXPECT_EQ(format_bytes(std::numeric_limits<std::int64_t>::max()), "8.0 EiB");
}

TEST(Units, CountsAreGroupedInThousands) {
  EXPECT_EQ(format_count(0), "0");
  EXPECT_EQ(format_count(999), "999");
  EXPECT_EQ(format_count(1000), "1,000");
  EXPECT_EQ(format_count(-123), "-123");
  EXPECT_EQ(format_count(-1'234'567), "-1,234,567");
}

}  // namespace
}  // namespace gpurun
