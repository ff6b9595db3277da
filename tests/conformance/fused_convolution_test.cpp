// Convolutions with the neighbours whose work a back end may take into them.
#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"
#include "tests/conformance/windows.h"

namespace gpurun::conformance {
namespace {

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
  SCOPED_TRACE(fmt::format("{}; pool {}; relu {}, accumulate {}, zeros {}", describe_window(window),
                           describe_window(pool), relu, accumulate, zeros));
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
  SCOPED_TRACE(fmt::format("{}, {} filters, pool {}", describe_window(window), filters, pooled));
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

/// Their slices are several for each thread, and start in the middle of a row and of a line of
/// tiles.
std::vector<std::pair<Window, Count>> layers_in_slices() {
  const auto same = [](Count cells, Count stride = 1) { return slide(cells, 3, stride, 1, 1); };
  return {{{9, 16, same(14), same(26)}, 17},
          {{70, 18, same(7), same(7)}, 16},
          {{1, 16, same(4), same(250)}, 16},
          {{5, 16, slide(12, 5, 1, 2, 2), slide(11, 5, 1, 2, 2)}, 20},
          {{13, 5, same(20, 2), same(21, 2)}, 33},
          {{11, 3, {}, slide(40, 4)}, 2},
          {{2, 200, same(4), same(8)}, 16}};
}

TEST_P(Conformance, ConvolveWithMoments) {
  for (const auto& [window, filters] : layers_in_slices()) {
    SCOPED_TRACE(describe_window(window));
    const Count cells = window.rows * window.output_cells();
    const Values x = draw.values(input_count(window));
    const Values w = draw.values(filters * window.taps() * window.channels);
    Trial trial(GetParam());
    const TensorId y = trial.output(cells * filters);
    const TensorId sums = trial.output(2 * filters + 1, DType::f64);
    trial.run({op::Convolve{window, filters, false, trial.input(x), trial.input(w), {}, y},
               op::Moments{cells, filters, y, sums}});
    const Values actual = trial[y];
    EXPECT_TRUE(close(actual, reference::convolve(window, filters, x, w),
                      sum_scale(window.taps() * window.channels)));
    const Values squares = reference::scale_by(actual, actual);
    const Values expected =
        joined(reference::column_sum(actual, filters), reference::column_sum(squares, filters));
    EXPECT_TRUE(close(trial[sums], joined(expected, {static_cast<double>(cells)}),
                      sum_scale(cells * window.taps() * window.channels)));
  }
}

enum class Place { apart, of_the_input_gradient, of_the_output_gradient };

/// A convolution's input gradient, plus a shortcut's, through a ReLU, and into the sums of a batch
/// norm or a bias. `place` is where the sum and the ReLU's gradient are put.
void check_gradient_sums(const BackendFactory& backend, Draw& draw, const Window& window,
                         Count filters, Place place) {
  const Count count = input_count(window);
  const Count channels = window.channels;
  const Count cells = count / channels;
  const bool normalized = draw.coin();
  const Values w = draw.values(filters * window.taps() * channels);
  const Values dy = draw.values(window.rows * window.output_cells() * filters);
  const Values shortcut = draw.values_if(draw.coin(), count);
  const Values before = draw.values(count);
  const Values activated = reference::activate(Activation::relu, before);
  const Values statistics = reference::batch_statistics(before, channels);
  SCOPED_TRACE(fmt::format("{}, place {}, batch norm {}, shortcut {}", describe_window(window),
                           static_cast<int>(place), normalized, !shortcut.empty()));
  Trial trial(backend);
  const TensorId room = trial.state(joined(dy, Values(count)));
  const TensorId dx = trial.output(count);
  TensorId result = place == Place::apart ? trial.output(count) : dx;
  if (place == Place::of_the_output_gradient) result = trial.part_of(room, 0, count);
  const TensorId dscale = trial.output(channels);
  const TensorId dshift = trial.output(channels);
  std::vector<Operation> chain = {op::ConvolveBackward{
      window, filters, trial.part_of(room, 0, count_of(dy)), trial.input(w), dx}};
  if (!shortcut.empty())
    chain.emplace_back(op::Activate{.x = dx, .addend = trial.input(shortcut), .y = result});
  chain.emplace_back(op::ActivateBackward{Activation::relu, shortcut.empty() ? dx : result,
                                          trial.input(activated), result});
  if (normalized) {
    chain.emplace_back(op::GradientMoments{
        cells, channels, false, trial.input(before), result, trial.input(statistics),
        trial.output(2 * channels + 1, DType::f64), dscale, dshift});
  } else {
    chain.emplace_back(op::ColumnSum{.rows = cells, .columns = channels, .x = result, .y = dshift});
  }
  trial.run(chain);

  const Values sum =
      plus(reference::convolve_backward(window, filters, activated, w, dy).dx, shortcut);
  const Values actual = trial[result];
  const Count terms = window.taps() * filters;
  EXPECT_TRUE(close(actual, reference::activate_backward(Activation::relu, activated, sum),
                    sum_scale(terms)));
  const auto expected = reference::batch_norm_backward(before, Values(channels, 1), actual);
  EXPECT_TRUE(close(trial[dshift], expected.dbias, sum_scale(cells * terms)));
  EXPECT_TRUE(!normalized || close(trial[dscale], expected.dweights, sum_scale(cells * terms)));
}

TEST_P(Conformance, ConvolveBackwardWithASlopeAndSums) {
  for (const auto& [window, filters] : layers_in_slices()) {
    for (const Place place :
         {Place::apart, Place::of_the_input_gradient, Place::of_the_output_gradient}) {
      check_gradient_sums(GetParam(), draw, window, filters, place);
    }
  }
}

}  // namespace
}  // namespace gpurun::conformance
