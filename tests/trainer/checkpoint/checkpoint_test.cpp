#include <gtest/gtest.h>

#include "trainer/checkpoint/checkpoint.h"
#include "trainer/core/error.h"
#include "trainer/model/weights.h"

namespace gpurun {
namespace {

Network small_network() {
  return make_network(read_layers("[conv1d: {filters: 2, kernel: 2}, batch_norm, flatten]", "job"),
                      {.kind = InputKind::sequence, .width = 3, .channels = 2}, {},
                      {.classes = {"a", "b"}}, "job");
}

/// A flat buffer in which no two values are the same, and the padding is zero.
std::vector<float> numbered(const Network& network, bool learned_only, float next) {
  std::vector<float> buffer(
      static_cast<std::size_t>(learned_only ? network.learned_floats : network.total_floats));
  for (const Parameter& parameter : network.parameters) {
    if (learned_only && !parameter.learned) continue;
    std::vector<float> values(static_cast<std::size_t>(parameter.count()));
    for (float& value : values) value = next++;
    store_parameter(parameter, values, buffer);
  }
  return buffer;
}

Checkpoint sample_checkpoint(const Network& network) {
  return {.state = {.progress = {.step = 7, .epoch = 2, .rows = 99, .loss = 0.1},
                    .open_epoch = {.rows = 16, .loss = 1.0 / 3, .correct = 5},
                    .best = Scores{.rows = 4, .loss = 0.7},
                    .best_epoch = 1,
                    .workers = {{"cpu", 2, 8}}},
          .tensors = {.weights = numbered(network, false, 1),
                      .best_weights = numbered(network, false, 1000),
                      .first_moment = numbered(network, true, 2000)}};
}

TEST(Checkpoint, ReadsAsItWasWritten) {
  const Network network = small_network();
  const Checkpoint written = sample_checkpoint(network);
  const Checkpoint read = read_checkpoint(network, write_checkpoint(network, written), "file");
  EXPECT_EQ(read.tensors.weights, written.tensors.weights);
  EXPECT_EQ(read.tensors.best_weights, written.tensors.best_weights);
  EXPECT_EQ(read.tensors.first_moment, written.tensors.first_moment);
  EXPECT_TRUE(read.tensors.second_moment.empty());
  EXPECT_EQ(read.state.progress.step, 7);
  EXPECT_EQ(read.state.open_epoch.loss, 1.0 / 3);
  EXPECT_EQ(read.state.workers, written.state.workers);
  EXPECT_EQ(write_state(read.state), write_state(written.state));
}

bool counts_as_damaged(const std::string& bytes) {
  try {
    static_cast<void>(read_checkpoint_state(bytes, "file"));
  } catch (const Error& error) {
    return error.fault() == Fault::invalid_data;
  }
  return false;
}

TEST(Checkpoint, EveryChangedByteAndEveryCutCountsAsDamage) {
  const Network network = small_network();
  const std::string whole = write_checkpoint(network, sample_checkpoint(network));
  ASSERT_FALSE(counts_as_damaged(whole));
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    ++changed[at];
    ASSERT_TRUE(counts_as_damaged(changed)) << at;
    ASSERT_TRUE(counts_as_damaged(whole.substr(0, at))) << at;
  }
}

}  // namespace
}  // namespace gpurun
