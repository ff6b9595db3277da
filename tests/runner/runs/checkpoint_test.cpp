#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <fstream>

#include "runner/devices/system_file.h"
#include "runner/runs/checkpoints/checkpoint_folder.h"
#include "runner/runs/checkpoints/checkpoint_writer.h"
#include "runner/runs/digest.h"
#include "runner/runs/json_view.h"
#include "tests/trainer/state/tensor_files.h"
#include "trainer/layers/layer_schema.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

class Checkpoints : public testing::Test {
 protected:
  void SetUp() override { fs::create_directories(run_); }
  void TearDown() override { fs::remove_all(run_); }

  [[nodiscard]] CheckpointWriter make_writer(std::int64_t keep,
                                             std::chrono::milliseconds timeout = 60s) const {
    const RunRecord record{.experiment = read_experiment("data: {train: /d.csv, target: y}", "")};
    return {FolderHandle(run_), record, keep, timeout};
  }

  static std::string shard_of(std::int64_t step) {
    return write_safetensors({{"weights/w", {2, 2}, {1, 2, 3, static_cast<float>(step)}}}, {});
  }

  static void commit(CheckpointWriter& writer, std::int64_t step) {
    const std::string shard = shard_of(step);
    writer.commit(
        {.step = step,
         .state = write_state({.progress = {.step = step}}),
         .history = write_measurement({.step = step}),
         .tensors = {{"weights/w", digest_of(shard.substr(shard.size() - 4 * sizeof(float)))}}},
        {}, {});
  }

  static void save(CheckpointWriter& writer, std::int64_t step) {
    writer.take(SavedFile::checkpoint, shard_of(step).substr(0, 20));
    writer.take(SavedFile::checkpoint, shard_of(step).substr(20));
    commit(writer, step);
  }

  [[nodiscard]] fs::path path_of(std::int64_t step) const {
    return CheckpointFolder(run_).path_of(step);
  }

  [[nodiscard]] bool counts_as_damaged(std::int64_t step) const {
    try {
      static_cast<void>(open_checkpoint(path_of(step)));
    } catch (const Error& error) {
      return error.fault() == Fault::invalid_data;
    }
    return false;
  }

  fs::path run_ = testing::TempDir() + "checkpoints-" + std::to_string(::getpid());
};

TEST_F(Checkpoints, EveryChangedByteAndEveryCutCountsAsDamage) {
  CheckpointWriter writer = make_writer(1);
  save(writer, 7);
  ASSERT_TRUE(writer.wait(60s));
  ASSERT_FALSE(counts_as_damaged(7));
  for (const std::string& name : {std::string(kIndexFile), shard_file(0)}) {
    const fs::path file = path_of(7) / name;
    const std::string whole = read_file_or_empty(file);
    for (std::size_t at = 0; at < whole.size(); ++at) {
      std::string changed = whole;
      ++changed[at];
      for (const std::string& bytes : {changed, whole.substr(0, at)}) {
        fs::remove(file);
        std::ofstream(file, std::ios::binary) << bytes;
        ASSERT_TRUE(counts_as_damaged(7)) << name << " " << at;
      }
    }
    fs::remove(file);
    ASSERT_TRUE(counts_as_damaged(7));
    std::ofstream(file, std::ios::binary) << whole;
  }
}

TEST_F(Checkpoints, EachHasItsOwnHistoryInOneSharedFile) {
  CheckpointWriter writer = make_writer(3);
  for (std::int64_t step = 1; step <= 5; ++step) {
    save(writer, step);
    ASSERT_TRUE(writer.wait(60s));
  }
  EXPECT_FALSE(fs::exists(path_of(2)));
  EXPECT_EQ(read_history(open_checkpoint(path_of(3)).history).size(), 3U);
  EXPECT_EQ(read_history(open_checkpoint(path_of(5)).history).size(), 5U);
  EXPECT_TRUE(fs::equivalent(path_of(3) / kHistoryFile, path_of(5) / kHistoryFile));
  EXPECT_EQ(fs::file_size(path_of(3) / kIndexFile), fs::file_size(path_of(5) / kIndexFile));

  fs::remove(path_of(5) / kHistoryFile);
  EXPECT_FALSE(open_checkpoint(path_of(5)).history_is_whole);
  save(writer, 6);
  ASSERT_TRUE(writer.wait(60s));
  EXPECT_EQ(read_history(open_checkpoint(path_of(6)).history).size(), 6U);
}

TEST_F(Checkpoints, ThoseThatADiskCannotKeepUpWithLoseNoHistory) {
  CheckpointWriter writer = make_writer(2);
  for (std::int64_t step = 1; step <= 500; ++step) save(writer, step);
  ASSERT_TRUE(writer.wait(60s));
  EXPECT_EQ(writer.take_count_of_pieces(), 1000);
  EXPECT_EQ(read_history(open_checkpoint(path_of(499)).history).size(), 499U);
  EXPECT_EQ(read_history(open_checkpoint(path_of(500)).history).size(), 500U);
}

TEST_F(Checkpoints, AGroupThatEndsHalfWayLeavesNothing) {
  CheckpointWriter writer = make_writer(2);
  writer.take(SavedFile::checkpoint, "the start");
  writer.take(SavedFile::model, "the start");
  writer.end(false);
  ASSERT_TRUE(writer.wait(60s));
  fs::remove(run_ / "checkpoints");
  EXPECT_TRUE(fs::is_empty(run_));
}

TEST_F(Checkpoints, AHungDiskCostsOneCheckpointAndNotTheTraining) {
  CheckpointWriter writer = make_writer(5, 20ms);
  save(writer, 1);
  ASSERT_TRUE(writer.wait(60s));
  // To open a named pipe that nobody reads hangs as such a disk does.
  const fs::path pipe = run_ / "pipe";
  ASSERT_EQ(::mkfifo(pipe.c_str(), 0600), 0);
  writer.take(SavedFile::checkpoint, shard_of(2));
  ASSERT_TRUE(writer.wait(60s));
  for (const auto& entry : fs::directory_iterator(run_ / "checkpoints")) {
    if (is_temporary_file(entry)) fs::create_hard_link(pipe, entry.path() / kIndexFile);
  }
  commit(writer, 2);
  ASSERT_FALSE(writer.wait(100ms));
  EXPECT_EQ(writer.take_count_of_pieces(), 3);

  writer.take(SavedFile::checkpoint, shard_of(3));
  EXPECT_EQ(writer.take_count_of_pieces(), 1);
  commit(writer, 3);
  EXPECT_EQ(writer.take_failures().size(), 1U);
  const Descriptor reader(::open(pipe.c_str(), O_RDONLY | O_NONBLOCK));
  save(writer, 4);
  ASSERT_TRUE(writer.wait(60s));
  EXPECT_FALSE(fs::exists(path_of(3)));
  EXPECT_EQ(read_history(open_checkpoint(path_of(4)).history).size(), 4U);
}

}  // namespace
}  // namespace gpurun
