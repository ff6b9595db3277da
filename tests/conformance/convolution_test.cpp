#include <fmt/core.h>

#include <algorithm>

#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"
#include "tests/conformance/windows.h"

namespace gpurun::conformance {
namespace {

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
  SCOPED_TRACE(fmt::format("{}, {} filters, bias {}, relu {}, accumulate {}",
                           describe_window(window), filters, !bias.empty(), relu, accumulate));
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
    const Count cells = window.rows * along.output;
    const TensorId y = trial.output(cells * filters);
    const TensorId totals = trial.output(filters);
    trial.run(
        {op::Embed{tokens, kVocabulary, kSize, trial.input(ids, DType::i32), trial.input(table), x},
         op::Convolve{window, filters, relu, x, trial.input(w), trial.input(bias), y},
         op::ColumnSum{.rows = cells, .columns = filters, .x = y, .y = totals}});
    EXPECT_TRUE(close(trial[totals], reference::column_sum(trial[y], filters),
                      sum_scale(cells * along.size * kSize)));
    const Values sums =
        reference::convolve(window, filters, reference::embed(ids, table, kSize), w);
    const Values expected = reference::activate(relu ? Activation::relu : Activation::none,
                                                reference::add_bias(sums, bias));
    EXPECT_TRUE(close(trial[y], expected, sum_scale(along.size * kSize)))
        << describe_window(window);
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

}  // namespace
}  // namespace gpurun::conformance
