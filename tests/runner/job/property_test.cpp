#include <algorithm>
#include <bit>
#include <tuple>

#include "common/core/random.h"
#include "tests/runner/job/job_folder.h"
#include "trainer/layers/layer_schema.h"
#include "trainer/layers/layer_table.h"

namespace gpurun {
namespace {

/// Makes valid jobs out of values that a careless writer or reader would mangle.
class Generator {
 public:
  explicit Generator(std::uint64_t seed) : random_(seed, RandomStream::split) {}

  std::uint32_t below(std::size_t bound) {
    return random_.below(static_cast<std::uint32_t>(bound));
  }

  std::string text() {
    static const std::vector<std::string> pieces = {
        "null", "no", "~",  "a: b", "$HOME", "${",   "$$",   " ",        "#",
        "\"",   "'",  "\\", "\t",   "\n",    "\r",   "é",    "😀",        "1e3",
        "-",    "[",  "}",  ",",    "auto",  "none", "\x01", "\x7f",     "<<",
        "*x",   "&",  "!",  "?",    "%",     "x",    "0.",   "\xC2\x85", "\xE2\x80\xA8",
        "---"};
    std::string result = pieces[below(pieces.size())];
    while (flip()) result += pieces[below(pieces.size())];
    return result;
  }

  Job job() {
    Job job{.name = "n " + std::to_string(below(9))};
    job.experiment.data = data();
    if (flip()) job.experiment.model.layers = layers(below(6), 2);
    if (flip()) job.experiment.model.weights = "/" + text();
    job.experiment.train = train();
    job.resources = {pick<ResourcesSpec::Device>(2), maybe_count(), maybe_count(),
                     (std::int64_t{1} + below(1000)) << below(40)};
    job.recovery.grace = std::chrono::milliseconds(below(500'000'000));
    return job;
  }

 private:
  bool flip() { return below(2) == 0; }
  std::int64_t count() { return 3 + below(1000); }
  std::optional<std::int64_t> maybe_count() {
    return flip() ? std::optional(count()) : std::nullopt;
  }
  template <typename Enum>
  Enum pick(std::size_t choices) {
    return static_cast<Enum>(below(choices));
  }
  /// In (0, 1), with all 53 bits in use.
  double share() {
    const std::uint64_t bits = (std::uint64_t{random_.bits()} << 32U | random_.bits()) >> 12U;
    return std::bit_cast<double>(std::uint64_t{1022 - below(40)} << 52U | bits);
  }
  std::vector<std::string> texts() {
    std::vector<std::string> result(below(4));
    for (std::string& one : result) one = text();
    return result;
  }
  SourceSpec source() {
    if (flip()) return {.inputs = "/" + text(), .targets = "/" + text()};
    SourceSpec files{.files = {"/" + text()}};
    while (flip()) files.files.emplace_back("/" + text());
    return files;
  }

  DataSpec data() {
    DataSpec data{.train = source(), .target = {text()}, .features = texts(), .ignore = texts()};
    if (flip()) data.test = source();
    if (flip()) {
      data.validation.source = source();
    } else {
      data.validation = {.fraction = share(), .by = pick<ValidationSpec::By>(3)};
      if (data.validation.by != ValidationSpec::By::random) data.validation.column = text();
    }
    if (flip()) data.task = pick<Task>(2);
    data.missing = texts();
    while (flip()) data.missing_by_column[text()] = texts();
    while (flip()) data.types[text()] = pick<ColumnType>(2);
    if (flip()) data.delimiter = std::string_view("\t ,;|'\\~#")[below(9)];
    if (flip()) data.header = flip();
    data.skip_rows = maybe_count();
    if (flip()) data.text = {flip() ? text() : "", pick<TextSpec::Unit>(2), maybe_count(), count()};
    return data;
  }

  TrainSpec train() {
    TrainSpec train{maybe_count(), maybe_count(), count(), maybe_count()};
    OptimizerSpec& optimizer = train.optimizer;
    optimizer = {.kind = pick<OptimizerKind>(4), .weight_decay = flip() ? share() : 0};
    if (optimizer.kind == OptimizerKind::sgd) {
      optimizer.momentum = share();
      optimizer.nesterov = flip();
    } else {
      optimizer.eps = share();
      (optimizer.kind == OptimizerKind::rmsprop ? optimizer.alpha : optimizer.beta2) = share();
    }
    train.learning_rate = share();
    train.schedule = {pick<ScheduleSpec::Kind>(3), count()};
    if (flip()) train.loss = pick<LossKind>(4);
    train.class_weights.balanced = flip();
    while (!train.class_weights.balanced && flip()) train.class_weights.by_class[text()] = share();
    train.label_smoothing = flip() ? share() : 0;
    train.clip_norm = share();
    train.early_stopping = maybe_count();
    if (flip()) train.keep = pick<Keep>(2);
    if (flip()) train.precision = pick<Precision>(2);
    train.seed = ~std::uint64_t{0} - below(1000);
    train.shuffle = flip();
    train.deterministic = flip();
    return train;
  }

  LayerSpec layer(int depth) {
    const LayerType& type = layer_table()[below(std::ssize(layer_table()))];
    const std::string& kind = type.name;
    const auto after = pick<Activation>(7);
    if (kind == "dense" && flip()) return {.kind = kind, .width = count(), .softmax = true};
    if (kind == "dense")
      return {.kind = kind, .width = count(), .activation = after, .bias = flip()};
    if (kind.starts_with("conv")) {
      const PaddingSpec padding =
          flip() ? PaddingSpec{.same = true} : PaddingSpec{.cells = below(3)};
      return {kind, count(), count(), count(), padding, after};
    }
    if (kind == "max_pool" || kind == "avg_pool") {
      return {.kind = kind, .window = count(), .stride = 1 + below(2)};
    }
    if (kind == "batch_norm") return {.kind = kind, .activation = after, .sync = flip()};
    if (kind == "dropout") return {.kind = kind, .rate = flip() ? share() : 0};
    if (kind == "embedding") return {.kind = kind, .width = count()};
    if (kind == "transformer")
      return {.kind = kind, .width = count(), .blocks = 1 + below(256), .heads = 2};
    if (kind == "ensemble") {
      return {.kind = kind,
              .width = count(),
              .rate = share(),
              .blocks = 1 + below(16),
              .members = 1 + below(64),
              .log_link = flip()};
    }
    if (kind != "residual") return {.kind = kind, .activation = type.initial.activation};
    if (depth == 0) return {.kind = "flatten"};
    return {.kind = kind, .activation = after, .layers = layers(1 + below(3), depth - 1)};
  }

  std::vector<LayerSpec> layers(std::size_t size, int depth) {
    std::vector<LayerSpec> result(size);
    for (LayerSpec& one : result) one = layer(depth);
    return result;
  }

  Random random_;
};

bool same_layer(const LayerSpec& a, const LayerSpec& b) {
  const auto fields = [](const LayerSpec& l) {
    return std::tie(l.kind, l.width, l.window, l.stride, l.padding, l.activation, l.softmax, l.bias,
                    l.sync, l.rate, l.blocks, l.heads, l.members, l.log_link);
  };
  return fields(a) == fields(b) && std::ranges::equal(a.layers, b.layers, same_layer);
}

void expect_same(const Experiment& a, const Experiment& b) {
  EXPECT_TRUE(a.data == b.data);
  EXPECT_TRUE(a.train == b.train);
  EXPECT_EQ(a.model.weights, b.model.weights);
  ASSERT_EQ(a.model.layers.has_value(), b.model.layers.has_value());
  EXPECT_TRUE(!a.model.layers || std::ranges::equal(*a.model.layers, *b.model.layers, same_layer));
}

using Property = JobFolder;

TEST_F(Property, WhatIsWrittenIsReadBackExactly) {
  for (std::uint64_t seed = 0; seed < 300 && !HasFailure(); ++seed) {
    const Job job = Generator(seed).job();
    const std::string yaml = write_job(job);
    SCOPED_TRACE(yaml);
    const Job again = load(yaml);
    expect_same(again.experiment, job.experiment);
    EXPECT_EQ(again.name, job.name);
    EXPECT_TRUE(again.resources == job.resources);
    EXPECT_TRUE(again.recovery == job.recovery);
    expect_same(read_experiment(write_experiment(job.experiment), "text"), job.experiment);
  }
}

TEST_F(Property, ADamagedJobLoadsOrIsRefusedWithAPlace) {
  int loaded = 0;
  int refused = 0;
  for (std::uint64_t seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    Generator generator(seed);
    std::string text = write_job(generator.job());
    // Hardly any text survives the noise, but many do without one of their lines.
    const bool loses_a_line = seed % 10 == 1;
    if (const std::size_t end = text.find('\n', generator.below(text.size())); loses_a_line) {
      text.erase(end, text.find('\n', end + 1) - end);
    }
    for (std::uint32_t edits = loses_a_line ? 0 : 1 + generator.below(3); edits > 0; --edits) {
      const std::string noise = generator.below(4) == 0
                                    ? std::string(1, static_cast<char>(generator.below(256)))
                                    : generator.text();
      text.replace(generator.below(text.size()), generator.below(8), noise);
    }
    std::vector<std::string> sets;
    if (seed % 4 == 0) sets = {"model.layers.0." + generator.text() + "=" + generator.text()};
    SCOPED_TRACE(text);
    try {
      const std::string resolved = write_job(load(text, sets));
      EXPECT_NO_THROW(EXPECT_EQ(write_job(load(resolved)), resolved));
      ++loaded;
    } catch (const Error& error) {
      EXPECT_EQ(error.fault(), Fault::invalid_job) << error.what();
      EXPECT_FALSE(error.diagnoses().front().where.empty()) << error.what();
      EXPECT_FALSE(error.diagnoses().front().remedy.empty()) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(loaded, 10);
  EXPECT_GT(refused, 10);
}

}  // namespace
}  // namespace gpurun
