#include "trainer/train/sample_answers.h"

#include <algorithm>
#include <span>
#include "trainer/train/continuation.h"

namespace gpurun {
namespace {

constexpr std::size_t kSamples = 3;
constexpr std::int64_t kRowsToTry = 24;
constexpr std::int64_t kLongestPrompt = 208;
constexpr std::int64_t kLongestAnswer = 48;
/// So many tokens beyond the row's own answer.
constexpr std::int64_t kLeeway = 12;

/// Without its answer. The prompt ends where the first answer begins, or in a plain text early on.
SampleAnswer cut_row(const Records& records, std::int64_t row) {
  const auto* record =
      reinterpret_cast<const std::int32_t*>(&records.inputs[row * records.format.input_bytes()]);
  const std::span ids(record + 1, records.length(row));
  const auto is_marked = [](std::int32_t id) { return (id & kMarked) != 0; };
  auto start = std::ranges::find_if(ids, is_marked);
  if (start - ids.begin() <= 1)
    start = ids.begin() + std::clamp<std::int64_t>(std::ssize(ids) / 4, 1, kLongestAnswer);
  SampleAnswer sample{.prompt = {ids.begin(), start},
                      .expected = {start, std::find_if_not(start, ids.end(), is_marked)}};
  sample.expected.resize(std::min(std::ssize(sample.expected), kLongestAnswer));
  for (std::vector<int>* part : {&sample.prompt, &sample.expected}) {
    for (int& id : *part) id = static_cast<int>(id & ~kMarked);
  }
  return sample;
}

}  // namespace

std::vector<SampleAnswer> sample_answers(const TrainingSetup& setup, const Compiler& compiler,
                                         Backend& backend) {
  const Dataset& data = setup.dataset;
  if (data.target.task != Task::language_model) return {};
  const Records& unseen = data.test.rows > 0 ? data.test : data.validation;
  const Records& records = unseen.rows > 0 ? unseen : data.train;
  std::vector<SampleAnswer> samples;
  std::int64_t context = 0;
  const std::int64_t tries = std::min(records.rows, kRowsToTry);
  for (std::int64_t i = 0; i < tries && samples.size() < kSamples; ++i) {
    SampleAnswer sample = cut_row(records, i * records.rows / tries);
    const std::int64_t prompt = std::ssize(sample.prompt);
    if (prompt > kLongestPrompt || sample.expected.empty()) continue;
    sample.answer.resize(std::min({std::ssize(sample.expected) + kLeeway, kLongestAnswer,
                                   setup.network.input.width + 1 - prompt}));
    context = std::max(context, prompt + std::ssize(sample.answer));
    samples.push_back(std::move(sample));
  }
  const GenerationPasses passes = compiler.generation(context);
  if (passes.arena_bytes > compiler.layout().bytes) return {};
  Continuation continuation(passes, records.format, backend);
  std::vector<float> scores(setup.network.input.vocabulary);
  for (SampleAnswer& sample : samples) {
    std::vector<std::int32_t> ids = sample.prompt;
    for (int& id : sample.answer) {
      continuation.score_next(ids, std::as_writable_bytes(std::span(scores)));
      id = static_cast<int>(std::ranges::max_element(scores) - scores.begin());
      ids.push_back(id);
    }
  }
  return samples;
}

}  // namespace gpurun
