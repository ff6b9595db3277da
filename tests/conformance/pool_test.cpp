#include <vector>

#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"
#include "tests/conformance/windows.h"

namespace gpurun::conformance {
namespace {

std::vector<Window> pool_windows(Draw& draw, bool padded) {
  std::vector<Window> windows = {
      {17, 20, slide(24, 2, 2), slide(24, 2, 2)},
      {5, 33, slide(23, 3, 2), slide(29, 3, 2)},  // Overlapping.
      {7, 128, {}, slide(125, 3, 3)},
      {3, 130, {}, slide(301, 301)},  // Global, with more taps than a byte counts.
      {19, 64, slide(7, 7), slide(7, 7)},
      {25, 3, slide(12, 1, 2), slide(10, 1, 2)},  // A shortcut's subsampling.
      {1, 1, {}, {}},
      {3, 20, slide(12, 3, 2, 1, 1), slide(9, 3, 2, 1, 1)},  // A ResNet's first.
      {2, 7, slide(5, 4, 1, 3, 2), slide(6, 2, 3, 1, 0)},
  };
  for (const Count channels : kWidths) {
    for (int i = 0; i < 3; ++i) windows.push_back(random_window(draw, channels, padded && i > 0));
  }
  return windows;
}

/// Checks both directions against the reference, and returns the back end's `dx`.
Values check_pool(const BackendFactory& backend, op::PoolKind kind, const Window& window,
                  const Values& x, const Values& dy) {
  const auto expected = reference::pool(kind, window, x);
  const bool max = kind == op::PoolKind::max;
  Trial trial(backend);
  const TensorId given = trial.input(x);
  const TensorId y = trial.output(count_of(dy));
  const TensorId y_alone = trial.output(count_of(dy));
  const TensorId choice = max ? trial.output(count_of(dy), DType::i32) : TensorId{};
  const TensorId dx = trial.output(count_of(x));
  trial.run({op::Pool{kind, window, given, y, choice}, op::Pool{kind, window, given, y_alone, {}},
             op::PoolBackward{kind, window, trial.input(dy), choice, dx}});

  EXPECT_TRUE(max ? same(trial[y], expected.y) : close(trial[y], expected.y));
  EXPECT_TRUE(same(trial[y_alone], trial[y]));
  EXPECT_TRUE(same(trial[choice], expected.choice));
  EXPECT_TRUE(close(trial[dx], reference::pool_backward(window, dy, expected.choice)));
  return trial[dx];
}

TEST_P(Conformance, Pool) {
  for (const auto kind : {op::PoolKind::max, op::PoolKind::average}) {
    const bool max = kind == op::PoolKind::max;
    for (const Window& window : pool_windows(draw, !max)) {
      SCOPED_TRACE((max ? "max: " : "average: ") + describe_window(window));
      const Values x = max ? draw.distinct(input_count(window)) : draw.values(input_count(window));
      const Values dy = pool_gradient(draw, window);
      const auto forward = [&](const Values& v) { return reference::pool(kind, window, v).y; };
      EXPECT_TRUE(is_gradient(check_pool(GetParam(), kind, window, x, dy), forward, x, dy));
    }
  }
}

TEST_P(Conformance, MaxPoolChoosesTheFirstOfEqualCells) {
  for (const Window& window : pool_windows(draw, false)) {
    SCOPED_TRACE(describe_window(window));
    const Values x = draw.integers(input_count(window), -3, -1);
    check_pool(GetParam(), op::PoolKind::max, window, x, pool_gradient(draw, window));
  }
}

TEST_P(Conformance, PoolPassesNaN) {
  for (const auto kind : {op::PoolKind::max, op::PoolKind::average}) {
    for (const Count channels : {1, 17, 64}) {
      const Window window{3, channels, slide(6, 2, 2), slide(7, 3, 2)};
      SCOPED_TRACE(describe_window(window));
      Values x = draw.values(input_count(window));
      for (double& value : x) value = draw.between(0, 7) == 0 ? kNaN : value;
      check_pool(GetParam(), kind, window, x, pool_gradient(draw, window));
    }
  }
}

}  // namespace
}  // namespace gpurun::conformance
