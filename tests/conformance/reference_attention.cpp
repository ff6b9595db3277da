#include <algorithm>
#include <cmath>

#include "tests/conformance/reference.h"
#include "trainer/backend/dropout_mask.h"

namespace gpurun::conformance::reference {
namespace {

/// One head of one token.
struct Query {
  Count index = 0;          ///< Among all of them.
  std::vector<Count> keys;  ///< Where those that it sees start, in k and v.
  Values probabilities;     ///< Of those keys,
  Values gains;             ///< and what dropout multiplies them by.
  double log_sum = 0;
};

double dot(const Values& a, Count from_a, const Values& b, Count from_b, Count size) {
  double sum = 0;
  for (Count c = 0; c < size; ++c) sum += a[from_a + c] * b[from_b + c];
  return sum;
}

void add_times(Values& sum, Count to, double factor, const Values& x, Count from, Count size) {
  for (Count c = 0; c < size; ++c) sum[to + c] += factor * x[from + c];
}

double gain_of(const op::Attention& a, const StepParams& params, Count row, Count head, Count query,
               Count key) {
  if (a.dropout == 0) return 1;
  const auto word = [](Count number) { return static_cast<unsigned>(number); };
  const PhiloxWords words =
      attention_bits(params, a.layer, word(row), word(head), word(query), word(key / 4));
  const unsigned bits[] = {words.x, words.y, words.z, words.w};
  return dropout_keeps(bits[key % 4], a.dropout) ? 1 / (1.0 - a.dropout) : 0;
}

void apply_softmax(Query& query) {
  Values& scores = query.probabilities;
  const double most = std::ranges::max(scores);
  double sum = 0;
  for (double& score : scores) sum += score = std::exp(score - most);
  for (double& score : scores) score /= sum;
  query.log_sum = most + std::log(sum);
}

template <typename Use>
void for_each_query(const op::Attention& a, const StepParams& params, const Values& offsets,
                    const QueriesKeysValues& x, const Use& use) {
  for (Count row = 0; row < a.rows; ++row) {
    const auto start = static_cast<Count>(offsets[row]);
    const Count length = static_cast<Count>(offsets[row + 1]) - start;
    for (Count i = 0; i < length * a.heads; ++i) {
      const Count place = i / a.heads;
      const Count head = i % a.heads;
      Query query{.index = start * a.heads + i};
      for (Count key = 0; key < (a.causal ? place + 1 : length); ++key) {
        const Count at = ((start + key) * a.key_heads + head * a.key_heads / a.heads) * a.head_size;
        query.keys.push_back(at);
        query.probabilities.push_back(a.scale *
                                      dot(x.q, query.index * a.head_size, x.k, at, a.head_size));
        query.gains.push_back(gain_of(a, params, row, head, place, key));
      }
      apply_softmax(query);
      use(query);
    }
  }
}

}  // namespace

Attended attend(const op::Attention& shape, const StepParams& params, const Values& offsets,
                const QueriesKeysValues& x) {
  const Count size = shape.head_size;
  Attended result{Values(x.q.size()), Values(shape.tokens * shape.heads)};
  for_each_query(shape, params, offsets, x, [&](const Query& query) {
    result.statistics[query.index] = query.log_sum;
    for (std::size_t i = 0; i < query.keys.size(); ++i) {
      add_times(result.y, query.index * size, query.probabilities[i] * query.gains[i], x.v,
                query.keys[i], size);
    }
  });
  return result;
}

QueriesKeysValues attend_backward(const op::Attention& shape, const StepParams& params,
                                  const Values& offsets, const QueriesKeysValues& x,
                                  const Values& dy) {
  const Count size = shape.head_size;
  QueriesKeysValues dx{Values(x.q.size()), Values(x.k.size()), Values(x.v.size())};
  for_each_query(shape, params, offsets, x, [&](const Query& query) {
    const Count at = query.index * size;
    const Values& probabilities = query.probabilities;
    Values slopes = query.gains;
    for (Count i = 0; i < count_of(slopes); ++i) slopes[i] *= dot(dy, at, x.v, query.keys[i], size);
    const double mean = dot(slopes, 0, probabilities, 0, count_of(slopes));
    for (Count i = 0; i < count_of(slopes); ++i) {
      const double by_product = shape.scale * probabilities[i] * (slopes[i] - mean);
      add_times(dx.q, at, by_product, x.k, query.keys[i], size);
      add_times(dx.k, query.keys[i], by_product, x.q, at, size);
      add_times(dx.v, query.keys[i], probabilities[i] * query.gains[i], dy, at, size);
    }
  });
  return dx;
}

}  // namespace gpurun::conformance::reference
