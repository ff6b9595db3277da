#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <thread>

#include "tests/trainer/data/data_fixture.h"
#include "trainer/data/store/cache.h"
#include "trainer/data/store/locks.h"
#include "trainer/data/store/temporary_file.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using Store = DataTest;

constexpr std::string_view kTable = "x,y\n1,a\n5,b\n";

ino_t identity_of(const fs::path& path) {
  struct stat status {};
  EXPECT_EQ(::stat(path.c_str(), &status), 0);
  return status.st_ino;
}

TEST_F(Store, OpensAsItWasPrepared) {
  const Dataset prepared = prepare_dataset(table("Title\nx,k,y\n1,a,0.5\n,b,2\n1,a,0.5\n,b,2\n"));
  const Dataset opened = open_dataset(prepared.store);
  EXPECT_EQ(opened.fingerprint, prepared.fingerprint);
  EXPECT_EQ(opened.target.mean, std::vector<double>{1.25});
  EXPECT_EQ(opened.notices, prepared.notices);
  EXPECT_EQ(dense_row(opened.train, 1), (std::vector<float>{0, 1, 0, 1, 0}));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(opened.train.inputs.data()) % 64, 0U);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(opened.train.targets.data()) % 64, 0U);
  EXPECT_FALSE(opened.resolved.delimiter);
}

TEST_F(Store, IsReusedUntilASourceOrOptionChanges) {
  DataRequest request = table("x,y\n1,a\n5,b\n1,a\n5,b\n");
  const Dataset first = prepare_dataset(request);
  const ino_t identity = identity_of(first.store);
  EXPECT_EQ(identity_of(prepare_dataset(request).store), identity);
  request.spec = first.resolved;
  EXPECT_EQ(identity_of(prepare_dataset(request).store), identity);

  request.spec.types["x"] = ColumnType::category;
  EXPECT_EQ(prepare_dataset(request).input.channels, 3);
  EXPECT_EQ(prepare_dataset(table("x,y\n1,a\n5,c\n")).target.classes, (Strings{"a", "c"}));
}

TEST_F(Store, IsRebuiltWhereverItIsDamaged) {
  const DataRequest request = table(kTable);
  const fs::path store = prepare_dataset(request).store;
  const std::string whole = content_of(store);
  for (std::size_t at = 0; at < whole.size(); at += 7) {
    std::string damaged = whole;
    damaged[at] ^= 0x40;
    fs::remove(store);
    std::ofstream(store, std::ios::binary) << (at % 5 == 0 ? whole.substr(0, at) : damaged);
    const Dataset dataset = prepare_dataset(request);
    EXPECT_EQ(values_of<float>(dataset.train.inputs), (std::vector<float>{-1, 1})) << at;
    EXPECT_EQ(values_of<int>(dataset.train.targets), (std::vector<int>{0, 1})) << at;
    EXPECT_EQ(dataset.target.classes, (Strings{"a", "b"})) << at;
  }
  EXPECT_THROW(static_cast<void>(open_dataset(request.spec.train.files[0])), Error);
}

TEST_F(Store, IsRebuiltIfABitHasFlippedAndItsTimeIsTheSame) {
  const DataRequest request = table(kTable);
  const Dataset first = prepare_dataset(request);
  const auto modified = fs::last_write_time(first.store);
  std::fstream(first.store, std::ios::in | std::ios::out | std::ios::binary)
      .seekp(first.train.inputs.data() - first.mapping.bytes().data())
      .put(1);
  fs::last_write_time(first.store, modified);
  EXPECT_THROW(static_cast<void>(open_dataset(first.store)), Error);
  EXPECT_EQ(values_of<float>(prepare_dataset(request).train.inputs), (std::vector<float>{-1, 1}));
}

TEST_F(Store, ManyProcessesMayPrepareAtOnce) {
  std::string text = "x,y\n";
  for (int i = 0; i < 20'000; ++i) text += "1,a\n5,b\n";
  const DataRequest request = table(text);
  std::vector<pid_t> children(4);
  for (pid_t& child : children) {
    child = ::fork();
    if (child != 0) continue;
    ::alarm(60);
    try {
      ::_exit(open_dataset(prepare_dataset(request).store).train.rows == 40'000 ? 0 : 1);
    } catch (const Error&) {
      ::_exit(2);
    }
  }
  for (const pid_t child : children) {
    int status = -1;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  for (const auto& entry : fs::directory_iterator(cache())) {
    EXPECT_EQ(entry.path().extension(), ".store");
  }
}

TEST_F(Store, ARefusalLeavesNothingBehind) {
  DataRequest request = table(kTable);
  request.spec.test.files = {write("test.csv", "x,y\n1,c\n")};
  EXPECT_TRUE(mentions(refusal(request), "'c'"));
  EXPECT_TRUE(fs::is_empty(cache()));
}

TEST_F(Store, TrimmingTakesTheOldestAndSparesWhatIsInUse) {
  const Dataset in_use = prepare_dataset(table(kTable));
  const fs::path older = prepare_dataset(table("x,y\n1,c\n")).store;
  const TemporaryFile live(cache());
  const fs::path foreign = write("cache/gpurun/.gpurun-draft-elsewhere-1-0", "half");
  const fs::path lock = write("cache/gpurun/x.claim", "elsewhere-1\nprocess 1 on n2\n0\n");
  for (const fs::path& temporary : {live.path(), foreign, lock}) {
    fs::last_write_time(temporary, fs::file_time_type::clock::now() - std::chrono::hours(1));
  }
  const timespec long_ago[] = {{.tv_sec = 1}, {.tv_nsec = UTIME_OMIT}};
  ASSERT_EQ(::utimensat(AT_FDCWD, older.c_str(), long_ago, 0), 0);
  const fs::path newer = prepare_dataset(table("x,y\n1,d\n")).store;
  for (const fs::path& left : {foreign, lock}) EXPECT_FALSE(fs::exists(left)) << left;

  const auto size = static_cast<std::int64_t>(fs::file_size(in_use.store) + fs::file_size(newer));
  trim_cache(cache(), {.bytes = size});
  EXPECT_FALSE(fs::exists(older));
  EXPECT_TRUE(fs::exists(newer));
  trim_cache(cache(), {.stores = 0});
  EXPECT_FALSE(fs::exists(newer));
  EXPECT_TRUE(fs::exists(in_use.store));
  EXPECT_TRUE(fs::exists(live.path()));
}

TEST_F(Store, ALockIsAwaitedWhileItsHolderWorks) {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  const fs::path store = folder / "a.store";
  Strings holders;
  const auto note = [&](const std::string& holder) { holders.push_back(holder); };
  std::optional<StoreLock> first(std::in_place, store, note);
  const auto start = Clock::now();
  std::jthread worker([&] {
    while (Clock::now() < start + 3s) std::this_thread::sleep_for(100us);
    first.reset();
  });
  const StoreLock second(store, note, 2s);
  EXPECT_GE(Clock::now() - start, 3s);
  ASSERT_EQ(holders.size(), 1U);
  EXPECT_TRUE(mentions(holders[0], "process " + std::to_string(::getpid())));
}

TEST_F(Store, ALockIsTakenFromAHolderThatDoesNothing) {
  const fs::path store = folder / "a.store";
  const auto ignore = [](const std::string&) {};
  std::optional<StoreLock> stuck(std::in_place, store, ignore);
  const StoreLock second(store, ignore, std::chrono::milliseconds(100));
  stuck.reset();
  EXPECT_TRUE(fs::exists(lock_path_of(store)));
}

TEST_F(Store, FallsBackToAPrivateTemporaryFolder) {
  const DataRequest request = table(kTable);
  const fs::path usual = fs::temp_directory_path();
  write("cache", "a file where the folder should be");
  ::setenv("TMPDIR", folder.c_str(), 1);
  const Dataset dataset = prepare_dataset(request);
  ::setenv("TMPDIR", usual.c_str(), 1);
  EXPECT_EQ(dataset.store.parent_path().parent_path(), folder);
  EXPECT_EQ(fs::status(dataset.store.parent_path()).permissions(), fs::perms::owner_all);
  EXPECT_TRUE(mentions(said(dataset, "cache_unwritable"), folder));
}

}  // namespace
}  // namespace gpurun
