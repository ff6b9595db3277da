#include "runner/job/run_folder.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <set>
#include <thread>

#include "tests/runner/job/job_folder.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

class Runs : public JobFolder {
 protected:
  RunFolder next() { return RunFolder::create("job", {}, folder / "runs"); }
  RunFolder at(const std::string& output) { return RunFolder::create("job", folder / output); }
  fs::path latest() { return fs::read_symlink(folder / "runs/job/latest"); }
};

TEST_F(Runs, AreNumberedAfterTheHighest) {
  EXPECT_EQ(next().path(), folder / "runs/job/001");
  EXPECT_EQ(next().path(), folder / "runs/job/002");
  EXPECT_EQ(latest(), "002");
  fs::create_directory(folder / "runs/job/999");
  fs::create_directory(folder / "runs/job/2024-notes");
  EXPECT_EQ(next().path(), folder / "runs/job/1000");
  EXPECT_EQ(latest(), "1000");
}

TEST_F(Runs, LeaveAUsersOwnLatestAlone) {
  fs::create_directories(folder / "runs/job");
  std::ofstream(folder / "runs/job/latest") << "mine";
  next();
  EXPECT_EQ(fs::file_size(folder / "runs/job/latest"), 4U);
}

TEST_F(Runs, ThatStartAtOnceEachGetTheirOwnNumber) {
  std::vector<fs::path> paths(24);
  {
    std::vector<std::jthread> jobs;
    jobs.reserve(paths.size());
    for (fs::path& path : paths) jobs.emplace_back([&] { path = next().path(); });
  }
  EXPECT_EQ(std::set(paths.begin(), paths.end()).size(), 24U);
  EXPECT_EQ(latest(), "024");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / "runs/job"), {}), 25);
}

TEST_F(Runs, ThatWantOneOutputAtOnceHaveOneWinner) {
  std::vector<std::optional<RunFolder>> claims(12);
  {
    std::vector<std::jthread> jobs;
    jobs.reserve(claims.size());
    for (auto& claim : claims) {
      jobs.emplace_back([&] {
        try {
          claim = at("out");
        } catch (const Error& error) {
          EXPECT_EQ(error.diagnoses().front().cause, "another run is using this folder");
        }
      });
    }
  }
  EXPECT_EQ(std::ranges::count_if(claims, [](const auto& claim) { return claim.has_value(); }), 1);
}

TEST_F(Runs, TakeOnlyANewOrEmptyOutput) {
  RunFolder::check(folder / "new/out");
  EXPECT_FALSE(fs::exists(folder / "new"));
  EXPECT_EQ(at("new/out/").path(), folder / "new/out");
  {
    const RunFolder run = at("new/out");
    std::ofstream(run.path() / "summary.json") << "{}";
    expect_refusal("another run is using", [&] { at("new/out"); });
  }
  expect_refusal("already holds a run", [&] { at("new/out"); });
  expect_refusal("already holds a run", [&] { RunFolder::check(folder / "new/out"); });
  expect_refusal("is not empty: it holds out", [&] { at("new"); });
  EXPECT_FALSE(fs::exists(folder / "new/.lock"));
  expect_refusal("is a file", [&] { at("new/out/summary.json"); });
  expect_refusal("cannot create the run folder", [&] { at("new/out/summary.json/below"); });
}

TEST_F(Runs, AreLiveUntilTheirProcessEndsHoweverItEnds) {
  const pid_t child = ::fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    const RunFolder run = at("out");
    ::raise(SIGSTOP);
    ::_exit(0);
  }
  int status = 0;
  ASSERT_EQ(::waitpid(child, &status, WUNTRACED), child);
  EXPECT_TRUE(RunFolder::is_live(folder / "out"));
  ::kill(child, SIGKILL);
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_FALSE(RunFolder::is_live(folder / "out"));
}

}  // namespace
}  // namespace gpurun
