#include "tests/conformance/attention_trial.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

namespace gpurun::conformance {
namespace {

using ThreeColumns = std::array<op::Columns, 3>;

/// Lays out q, k and v, in tensors that `make` adds for a count of values.
template <typename Make>
ThreeColumns lay_out(const AttentionCase& of, Count tokens, const Make& make) {
  const Count keys = of.key_heads * of.head_size + of.gap;
  const std::array widths = {of.heads * of.head_size + of.gap, keys, keys};
  const Count stride = widths[0] + 2 * keys;
  const TensorId all = of.fused ? make(tokens * stride) : TensorId{};
  ThreeColumns columns;
  for (Count i = 0, first = of.gap; i < 3; first += widths[i++]) {
    columns[i] = of.fused ? op::Columns{all, first, stride}
                          : op::Columns{make(tokens * widths[i]), of.gap, widths[i]};
  }
  return columns;
}

/// Where value `i` of [tokens, width] lies in its tensor.
Count place_of(const op::Columns& columns, Count width, Count i) {
  return i / width * columns.stride + columns.first + i % width;
}

}  // namespace

std::string AttentionCase::describe() const {
  return fmt::format("lengths {} + {}, {} on {} heads of {}, causal {}, dropout {}, fused {}",
                     fmt::join(lengths, " "), padding, heads, key_heads, head_size, causal, dropout,
                     fused);
}

AttentionTrial::AttentionTrial(const BackendFactory& factory, const AttentionCase& of, DType type)
    : shape{.tokens = std::reduce(of.lengths.begin(), of.lengths.end(), of.padding),
            .rows = std::ssize(of.lengths),
            .longest = std::max(of.longest, std::ranges::max(of.lengths)),
            .heads = of.heads,
            .key_heads = of.key_heads,
            .head_size = of.head_size,
            .scale = static_cast<float>(of.sharpness / sum_scale(of.head_size)),
            .causal = of.causal,
            .dropout = of.dropout,
            .layer = 261},
      trial_(factory) {
  const auto input = [&](Count count) { return trial_.input(Values(count), type); };
  const auto output = [&](Count count) { return trial_.output(count, type); };
  shape.offsets = trial_.input(Values(shape.rows + 1), DType::i32);
  const ThreeColumns in = lay_out(of, shape.tokens, input);
  const ThreeColumns out = lay_out(of, shape.tokens, output);
  shape.q = in[0];
  shape.k = in[1];
  shape.v = in[2];
  const Count queries = shape.tokens * shape.heads;
  backward_ = {.attention = shape,
               .y = output(queries * shape.head_size),
               .statistics = trial_.output(queries),
               .dy = input(queries * shape.head_size),
               .dq = out[0],
               .dk = out[1],
               .dv = out[2]};
  draw_batch(of.lengths);
}

void AttentionTrial::draw_batch(const std::vector<Count>& lengths) {
  offsets = {0};
  for (const Count length : lengths)
    offsets.push_back(offsets.back() + static_cast<double>(length));
  const auto padded = [&](Count heads) {
    const Count width = heads * shape.head_size;
    Values values = rounded_to_bf16(draw_.values(static_cast<Count>(offsets.back()) * width));
    values.resize(shape.tokens * width, kNaN);
    return values;
  };
  x = {padded(shape.heads), padded(shape.key_heads), padded(shape.key_heads)};
  dy = padded(shape.heads);
  store_inputs();
}

void AttentionTrial::store_inputs() {
  std::map<int, Values> tensors;
  const auto put = [&](const op::Columns& columns, const Values& values) {
    Values& tensor = tensors[columns.tensor.index];
    tensor.resize(shape.tokens * columns.stride, kNaN);
    const Count width = count_of(values) / shape.tokens;
    for (Count i = 0; i < count_of(values); ++i) tensor[place_of(columns, width, i)] = values[i];
  };
  put(shape.q, x.q);
  put(shape.k, x.k);
  put(shape.v, x.v);
  for (const auto& [index, values] : tensors) trial_.replace({index}, values);
  trial_.replace(shape.offsets, offsets);
  trial_.replace(backward_.dy, dy);
}

void AttentionTrial::run(const StepParams& step) {
  params = step;
  if (std::exchange(compiled_, true)) {
    trial_.run_again({.params = params});
  } else {
    trial_.run({op::Attend{shape, backward_.y, backward_.statistics}, backward_},
               {.params = params});
  }
}

reference::Attended AttentionTrial::results() const {
  return {trial_[backward_.y], trial_[backward_.statistics]};
}

AttentionTrial::Three AttentionTrial::gradients() const {
  std::map<int, Values> tensors;
  const auto take = [&](const op::Columns& columns, Values values) {
    Values& tensor = tensors[columns.tensor.index];
    if (tensor.empty()) tensor = trial_[columns.tensor];
    const Count width = count_of(values) / shape.tokens;
    for (Count i = 0; i < count_of(values); ++i)
      values[i] = std::exchange(tensor[place_of(columns, width, i)], kNaN);
    return values;
  };
  Three dx{take(backward_.dq, x.q), take(backward_.dk, x.k), take(backward_.dv, x.v)};
  for (const auto& [index, rest] : tensors)
    EXPECT_TRUE(same(rest, Values(rest.size(), kNaN))) << "other columns have changed";
  return dx;
}

reference::Attended AttentionTrial::expected_results() const {
  return reference::attend(shape, params, offsets, x);
}

AttentionTrial::Three AttentionTrial::expected_gradients() const {
  return reference::attend_backward(shape, params, offsets, x, dy);
}

void AttentionTrial::expect_reference(double coarseness) const {
  // An error in a score is a like part of its probability.
  const double scale = std::max(1.0, shape.scale * sum_scale(shape.head_size) / 2);
  const auto check = [&](const char* name, const Values& actual, const Values& expected,
                         double size) {
    EXPECT_TRUE(close(actual, expected, coarseness * size)) << name;
    const Count used = count_of(expected) / shape.tokens * static_cast<Count>(offsets.back());
    const Count padding = count_of(expected) - used;
    EXPECT_TRUE(same(slice(actual, used, padding), Values(padding))) << "the padding of " << name;
  };
  const reference::Attended attended = results();
  const reference::Attended expected = expected_results();
  check("y", attended.y, expected.y, scale);
  check("statistics", attended.statistics, expected.statistics, scale);
  const Three dx = gradients();
  const Three expected_dx = expected_gradients();
  check("dq", dx.q, expected_dx.q, scale * scale);
  check("dk", dx.k, expected_dx.k, scale * scale);
  check("dv", dx.v, expected_dx.v, scale);
}

}  // namespace gpurun::conformance
