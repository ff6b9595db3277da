#include <fmt/core.h>

#include <algorithm>

#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"

namespace gpurun::conformance {
namespace {

WindowAxis slide(Count input, Count size, Count stride = 1, Count before = 0, Count after = 0) {
  return {input, (input + before + after - size) / stride + 1, size, stride, before};
}

/// Strides go past the window's size, and padding may be unequal or wider than the window.
WindowAxis random_slide(Draw& draw, bool padded) {
  const Count size = draw.one_of({1, 2, 3, 3, 4, 5, 7});
  const Count before = padded ? draw.one_of({0, (size - 1) / 2, size - 1, size}) : 0;
  const Count after = padded ? before + draw.between(0, 1) : 0;
  const Count input = std::max<Count>(size - before - after, 1) + draw.one_of({0, 1, 2, 4, 7, 10});
  return slide(input, size, draw.one_of({1, 1, 1, 2, 2, 3, size, size + 1}), before, after);
}

/// A third are sequences.
Window random_window(Draw& draw, Count channels, bool padded) {
  const Count rows = draw.one_of({1, 2, 3, 5});
  const WindowAxis height = draw.between(0, 2) == 0 ? WindowAxis{} : random_slide(draw, padded);
  return {rows, channels, height, random_slide(draw, padded)};
}

std::string describe(const Window& window) {
  const auto axis = [](const WindowAxis& s) {
    return fmt::format("{} -> {} (size {} stride {} pad {})", s.input, s.output, s.size, s.stride,
                       s.pad);
  };
  return fmt::format("{} rows, {} channels, height {}, width {}", window.rows, window.channels,
                     axis(window.height), axis(window.width));
}

Count input_count(const Window& window) {
  return window.rows * window.input_cells() * window.channels;
}

void check_convolution(const BackendFactory& backend, Draw& draw, const Window& window,
                       Count filters) {
  const Count cells = window.rows * window.output_cells();
  const bool relu = draw.coin();
  const bool accumulate = draw.coin();
  const Values x = draw.values(input_count(window));
  const Values w = draw.values(filters * window.taps() * window.channels);
  const Values bias = draw.values_if(draw.coin(), filters);
  const Values dy = draw.values(cells * filters);
  const Values held = draw.values_if(accumulate, count_of(w));
  SCOPED_TRACE(fmt::format("{}, {} filters, bias {}, relu {}, accumulate {}", describe(window),
                           filters, !bias.empty(), relu, accumulate));
  Trial trial(backend);
  const TensorId given_x = trial.input(x);
  const TensorId given_w = trial.input(w);
  const TensorId given_dy = trial.input(dy);
  const TensorId y = trial.output(count_of(dy));
  const TensorId dx = trial.output(count_of(x));
  const TensorId dw = trial.output_onto(held, count_of(w));
  trial.run({op::Convolve{window, filters, relu, given_x, given_w, trial.input(bias), y},
             op::ConvolveBackward{window, filters, given_dy, given_w, dx},
             op::ConvolveWeightGradient{window, filters, accumulate, given_x, given_dy, dw}});

  const auto by_x = [&](const Values& v) { return reference::convolve(window, filters, v, w); };
  const auto by_w = [&](const Values& v) { return reference::convolve(window, filters, x, v); };
  const Values expected = reference::activate(relu ? Activation::relu : Activation::none,
                                              reference::add_bias(by_x(x), bias));
  EXPECT_TRUE(close(trial[y], expected, sum_scale(window.taps() * window.channels)));

  const auto gradients = reference::convolve_backward(window, filters, x, w, dy);
  const double dx_scale = sum_scale(window.taps() * filters);
  EXPECT_TRUE(close(trial[dx], gradients.dx, dx_scale));
  EXPECT_TRUE(is_gradient(trial[dx], by_x, x, dy, dx_scale));
  EXPECT_TRUE(close(trial[dw], plus(gradients.dweights, held), sum_scale(cells)));
  EXPECT_TRUE(is_gradient(minus(trial[dw], held), by_w, w, dy, sum_scale(cells)));
}

TEST_P(Conformance, ConvolveOnRandomShapes) {
  for (const Count channels : kWidths) {
    for (int done = 0; done < 6;) {
      const Window window = random_window(draw, channels, draw.between(0, 2) > 0);
      const Count filters = draw.width();
      const Count products =
          window.rows * window.output_cells() * window.taps() * channels * filters;
      if (window.taps() == 1 || products > 1'000'000) continue;
      check_convolution(GetParam(), draw, window, filters);
      ++done;
    }
  }
}

TEST_P(Conformance, ConvolveOnTheShapesOfCommonNetworks) {
  const struct {
    Window window;
    Count filters;
  } cases[] = {
      {{13, 1, slide(28, 5), slide(28, 5)}, 20},
      {{5, 20, slide(12, 5), slide(12, 5)}, 50},
      {{3, 32, slide(14, 3, 1, 1, 1), slide(14, 3, 1, 1, 1)}, 32},
      {{5, 32, slide(14, 3, 2, 1, 1), slide(14, 3, 2, 1, 1)}, 64},
      {{2, 64, slide(7, 3, 1, 1, 1), slide(7, 3, 1, 1, 1)}, 130},
      {{2, 3, slide(32, 7, 2, 2, 3), slide(37, 7, 2, 3, 3)}, 16},
      {{2, 32, {}, slide(101, 7)}, 128},
      {{7, 1, {}, slide(1031, 9, 4, 3, 4)}, 17},
      // Few channels with a stride.
      {{25, 3, slide(12, 2, 2), slide(10, 2, 2)}, 10},
      {{25, 7, slide(12, 1, 2), slide(10, 2, 2)}, 10},
  };
  for (const auto& c : cases) check_convolution(GetParam(), draw, c.window, c.filters);
}

TEST_P(Conformance, ConvolveEmbeddedTokens) {
  constexpr Count kVocabulary = 11;
  constexpr Count kSize = 9;
  for (const WindowAxis& along : {slide(40, 7), slide(23, 3, 2, 1, 2), slide(9, 2, 3, 2, 3)}) {
    const Window window{5, kSize, {}, along};
    const Count tokens = window.rows * along.input;
    const Count filters = draw.width();
    const bool relu = draw.coin();
    const Values ids = draw.integers(tokens, 0, kVocabulary - 1);
    const Values table = draw.values(kVocabulary * kSize);
    const Values w = draw.values(filters * along.size * kSize);
    const Values bias = draw.values_if(draw.coin(), filters);
    Trial trial(GetParam());
    const TensorId x = trial.output(tokens * kSize);
    const TensorId y = trial.output(window.rows * along.output * filters);
    trial.run(
        {op::Embed{tokens, kVocabulary, kSize, trial.input(ids, DType::i32), trial.input(table), x},
         op::Convolve{window, filters, relu, x, trial.input(w), trial.input(bias), y}});
    const Values sums =
        reference::convolve(window, filters, reference::embed(ids, table, kSize), w);
    const Values expected = reference::activate(relu ? Activation::relu : Activation::none,
                                                reference::add_bias(sums, bias));
    EXPECT_TRUE(close(trial[y], expected, sum_scale(along.size * kSize))) << describe(window);
  }
}

TEST_P(Conformance, ConvolveSmallSquaresWithManyChannels) {
  const struct {
    Window window;
    Count filters;
  } cases[] = {
      {{1, 16, slide(4, 3, 1, 1, 1), slide(4, 3, 1, 1, 1)}, 16},
      {{3, 17, slide(13, 3), slide(10, 3)}, 31},
      {{2, 33, slide(5, 3, 1, 2, 2), slide(9, 3, 1, 2, 2)}, 20},
      {{5, 24, slide(17, 3, 1, 0, 1), slide(22, 3, 1, 1, 0)}, 17},
      {{1, 256, slide(4, 3, 1, 1, 1), slide(7, 3, 1, 1, 1)}, 65},
      {{1, 259, slide(4, 3, 1, 1, 1), slide(3, 3, 1, 1, 1)}, 50},
      {{3, 17, slide(9, 5, 1, 2, 2), slide(12, 5, 1, 2, 2)}, 33},
      {{2, 33, slide(6, 5, 1, 4, 4), slide(7, 5, 1, 3, 4)}, 16},
      {{1, 16, slide(40, 5), slide(37, 5, 1, 0, 1)}, 18},
      {{1, 130, slide(4, 5, 1, 2, 2), slide(4, 5, 1, 2, 2)}, 40},
      // Wide layers: blocks with each kind of rest, and two bands of tiles.
      {{2, 81, slide(4, 3, 1, 1, 1), slide(4, 3, 1, 1, 1)}, 271},
      {{1, 1024, slide(4, 3, 1, 1, 1), slide(4, 3, 1, 1, 1)}, 16},
      {{1, 272, slide(4, 5, 1, 2, 2), slide(2, 5, 1, 2, 2)}, 19},
      {{131, 16, slide(3, 3, 1, 1, 1), slide(3, 3, 1, 1, 1)}, 257},
  };
  for (const auto& c : cases) check_convolution(GetParam(), draw, c.window, c.filters);
}

TEST_P(Conformance, ConvolveKeepsNaNToItsRow) {
  const Window window{3, 3, slide(3, 3), slide(3, 3)};
  Values x = draw.values(input_count(window));
  x[27 + 13] = kNaN;
  const Values w = draw.values(17 * 27);
  Trial trial(GetParam());
  const TensorId y = trial.output(3 * 17);
  trial.run({op::Convolve{window, 17, false, trial.input(x), trial.input(w), {}, y}});
  EXPECT_TRUE(close(trial[y], reference::convolve(window, 17, x, w), sum_scale(27)));
}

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

Values pool_gradient(Draw& draw, const Window& window) {
  return draw.values(window.rows * window.output_cells() * window.channels);
}

TEST_P(Conformance, Pool) {
  for (const auto kind : {op::PoolKind::max, op::PoolKind::average}) {
    const bool max = kind == op::PoolKind::max;
    for (const Window& window : pool_windows(draw, !max)) {
      SCOPED_TRACE((max ? "max: " : "average: ") + describe(window));
      const Values x = max ? draw.distinct(input_count(window)) : draw.values(input_count(window));
      const Values dy = pool_gradient(draw, window);
      const auto forward = [&](const Values& v) { return reference::pool(kind, window, v).y; };
      EXPECT_TRUE(is_gradient(check_pool(GetParam(), kind, window, x, dy), forward, x, dy));
    }
  }
}

TEST_P(Conformance, MaxPoolChoosesTheFirstOfEqualCells) {
  for (const Window& window : pool_windows(draw, false)) {
    SCOPED_TRACE(describe(window));
    const Values x = draw.integers(input_count(window), -3, -1);
    check_pool(GetParam(), op::PoolKind::max, window, x, pool_gradient(draw, window));
  }
}

/// A convolution and its max pool, forwards and backwards, as a model has them. The large tensors
/// between the two are the back end's to use as it likes. `zeros` in ten of `dy` are zero.
void check_pooled_convolution(const BackendFactory& backend, Draw& draw, const Window& window,
                              const Window& pool, Count zeros) {
  const Count filters = pool.channels;
  const bool relu = draw.coin();
  const bool accumulate = draw.coin();
  // Sums of whole numbers are exact, so that no rounding decides which cell is the largest.
  const Values x = draw.integers(input_count(window), -9, 9);
  const Values w = draw.integers(filters * window.taps() * window.channels, -9, 9);
  const Values bias = draw.integers(filters, -9, 9);
  const Values held = draw.values_if(accumulate, count_of(w));
  Values dy = pool_gradient(draw, pool);
  for (double& value : dy) value = draw.between(0, 9) < zeros ? 0 : value;
  SCOPED_TRACE(fmt::format("{}; pool {}; relu {}, accumulate {}, zeros {}", describe(window),
                           describe(pool), relu, accumulate, zeros));
  const auto expected = reference::pool(
      op::PoolKind::max, pool,
      reference::activate(relu ? Activation::relu : Activation::none,
                          reference::add_bias(reference::convolve(window, filters, x, w), bias)));

  Trial trial(backend);
  const TensorId given_x = trial.input(x);
  const TensorId given_w = trial.input(w);
  const TensorId large = trial.output(input_count(pool));
  const TensorId dlarge = trial.output(input_count(pool));
  const TensorId y = trial.output(count_of(dy));
  const TensorId choice = trial.output(count_of(dy), DType::i32);
  const TensorId dx = trial.output(count_of(x));
  const TensorId dw = trial.output_onto(held, count_of(w));
  trial.run({op::Convolve{window, filters, relu, given_x, given_w, trial.input(bias), large},
             op::Pool{op::PoolKind::max, pool, large, y, choice},
             op::PoolBackward{op::PoolKind::max, pool, trial.input(dy), choice, dlarge},
             op::ConvolveWeightGradient{window, filters, accumulate, given_x, dlarge, dw},
             op::ConvolveBackward{window, filters, dlarge, given_w, dx}});

  // A fast method for small squares is not exact even on whole numbers, so ties may fall otherwise.
  const Count size = window.width.size;
  const bool dense = window.height.stride == 1 && window.width.stride == 1;
  if (window.height.size == size && (size == 3 || size == 5) && dense && window.channels >= 16) {
    EXPECT_TRUE(close(trial[y], expected.y, 81 * sum_scale(window.taps() * window.channels)));
  } else {
    EXPECT_TRUE(same(trial[y], expected.y));
    EXPECT_TRUE(same(trial[choice], expected.choice));
  }
  const auto gradients = reference::convolve_backward(
      window, filters, x, w, reference::pool_backward(pool, dy, trial[choice]));
  EXPECT_TRUE(close(trial[dx], gradients.dx, 9 * sum_scale(window.taps() * filters)));
  EXPECT_TRUE(close(trial[dw], plus(gradients.dweights, held),
                    9 * sum_scale(pool.rows * pool.output_cells())));
}

/// A pool over a convolution's result; a size of 0 is the whole axis.
Window pool_after(const Window& window, Count filters, Count size, Count stride) {
  const auto axis = [=](Count cells) {
    return slide(cells, size == 0 ? cells : std::min(size, cells), stride);
  };
  return {window.rows, filters, axis(window.height.output), axis(window.width.output)};
}

TEST_P(Conformance, ConvolveWithAMaxPoolOnRandomShapes) {
  for (const Count channels : kWidths) {
    for (int done = 0; done < 4;) {
      const Window window = random_window(draw, channels, draw.coin());
      const Window pool =
          pool_after(window, draw.width(), draw.one_of({0, 2, 2, 3}), draw.one_of({1, 2, 2, 3}));
      const Count products = input_count(pool) * window.taps() * channels;
      if (window.taps() == 1 || products > 1'000'000) continue;
      check_pooled_convolution(GetParam(), draw, window, pool, draw.one_of({0, 5, 9, 10}));
      ++done;
    }
  }
}

TEST_P(Conformance, ConvolveWithAMaxPoolOnManyRowsOrWeights) {
  const struct {
    Window window;
    Count filters, size;
  } cases[] = {
      {{23, 1, slide(28, 5), slide(29, 5)}, 21, 2},
      {{17, 5, slide(12, 5, 1, 2, 2), slide(13, 5, 1, 2, 2)}, 19, 3},
      {{7, 20, slide(12, 5), slide(12, 5)}, 50, 2},
      {{3, 32, {}, slide(301, 3)}, 33, 0},
      {{3, 130, {}, slide(9, 7, 1, 1, 1)}, 131, 2},
  };
  for (const auto& c : cases) {
    const Window pool = pool_after(c.window, c.filters, c.size, 2);
    check_pooled_convolution(GetParam(), draw, c.window, pool, 3);
  }
}

/// The backward pass of an embedding and a convolution, behind a max pool of `pooled` cells if any.
void check_token_gradients(const BackendFactory& backend, Draw& draw, const Window& window,
                           Count pooled) {
  constexpr Count kVocabulary = 27;
  const Count size = window.channels;
  const Count tokens = window.rows * window.width.input;
  const Count filters = draw.width();
  const bool accumulate = draw.coin();
  SCOPED_TRACE(fmt::format("{}, {} filters, pool {}", describe(window), filters, pooled));
  const Values ids = draw.integers(tokens, 0, kVocabulary - 2);
  const Values table = draw.values(kVocabulary * size);
  const Values w = draw.values(filters * window.taps() * size);
  const Values held_table = draw.values_if(accumulate, count_of(table));
  const Values held_w = draw.values_if(accumulate, count_of(w));

  Trial trial(backend);
  const TensorId given_ids = trial.input(ids, DType::i32);
  const TensorId x = trial.output(tokens * size);
  const TensorId dx = trial.output(tokens * size);
  const TensorId dw = trial.output_onto(held_w, count_of(w));
  const TensorId dtable = trial.output_onto(held_table, count_of(table));
  std::vector<Operation> operations = {
      op::Embed{tokens, kVocabulary, size, given_ids, trial.input(table), x}};
  Values dy = draw.values(window.rows * window.output_cells() * filters);
  TensorId given_dy = trial.input(dy);
  if (pooled > 0) {
    const Window pool{window.rows, filters, {}, slide(window.width.output, pooled, 3, 1, 1)};
    const Values choice = reference::pool(op::PoolKind::max, pool, dy).choice;
    const Values dpooled = pool_gradient(draw, pool);
    dy = reference::pool_backward(pool, dpooled, choice);
    given_dy = trial.output(count_of(dy));
    operations.emplace_back(op::PoolBackward{op::PoolKind::max, pool, trial.input(dpooled),
                                             trial.input(choice, DType::i32), given_dy});
  }
  operations.insert(
      operations.end(),
      {op::ConvolveWeightGradient{window, filters, accumulate, x, given_dy, dw},
       op::ConvolveBackward{window, filters, given_dy, trial.input(w), dx},
       op::EmbedBackward{tokens, kVocabulary, size, accumulate, given_ids, dx, dtable}});
  trial.run(operations);

  const auto gradients =
      reference::convolve_backward(window, filters, reference::embed(ids, table, size), w, dy);
  EXPECT_TRUE(close(trial[dw], plus(gradients.dweights, held_w), sum_scale(tokens)));
  EXPECT_TRUE(close(trial[dtable],
                    plus(reference::embed_backward(ids, gradients.dx, kVocabulary), held_table),
                    sum_scale(tokens / kVocabulary * window.taps() * filters)));
}

TEST_P(Conformance, GradientsOfEmbeddedTokens) {
  for (const WindowAxis& along : {slide(70, 7), slide(43, 3, 2, 1, 2), slide(39, 2, 3, 2, 3)}) {
    for (const Count pooled : {0, 3, 4, 9})
      check_token_gradients(GetParam(), draw, {5, draw.one_of({9, 16, 33}), {}, along}, pooled);
  }
}

TEST_P(Conformance, ConvolveWithAMaxPoolThatSeesAnotherShape) {
  const Window window{3, 3, slide(8, 3), slide(8, 3)};
  check_pooled_convolution(GetParam(), draw, window, {3, 5, {}, slide(36, 4, 4)}, 3);
}

TEST_P(Conformance, ConvolveWithAPaddedMaxPool) {
  const Window window{3, 3, slide(20, 7, 2, 3, 3), slide(17, 7, 2, 3, 3)};
  const Window pool{3, 19, slide(10, 3, 2, 1, 1), slide(9, 3, 2, 1, 1)};
  check_pooled_convolution(GetParam(), draw, window, pool, 3);
}

TEST_P(Conformance, PoolPassesNaN) {
  for (const auto kind : {op::PoolKind::max, op::PoolKind::average}) {
    for (const Count channels : {1, 17, 64}) {
      const Window window{3, channels, slide(6, 2, 2), slide(7, 3, 2)};
      SCOPED_TRACE(describe(window));
      Values x = draw.values(input_count(window));
      for (double& value : x) value = draw.between(0, 7) == 0 ? kNaN : value;
      check_pool(GetParam(), kind, window, x, pool_gradient(draw, window));
    }
  }
}

}  // namespace
}  // namespace gpurun::conformance
