#include "trainer/state/training_state.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "common/protocol/metrics.h"

namespace gpurun {
namespace {

using Node = nlohmann::json;

/// JSON writes a number that is not finite as null.
double number(const Node& node) {
  return node.is_null() ? std::numeric_limits<double>::quiet_NaN() : node.get<double>();
}

void put(Node& node, const char* key, const std::optional<double>& value) {
  if (value) node[key] = *value;
}

std::optional<double> take(const Node& node, const char* key) {
  return node.contains(key) ? std::optional(number(node[key])) : std::nullopt;
}

Node write(const Scores& scores) {
  Node node = {{"rows", scores.rows}, {"loss", scores.loss}};
  for (const Metric& metric : kMetrics) put(node, metric.key, scores.*metric.value);
  if (scores.tokens > 0) node["tokens"] = scores.tokens;
  for (const ClassScore& c : scores.per_class) {
    node["per_class"].push_back({{"name", c.name},
                                 {"rows", c.rows},
                                 {"precision", c.precision},
                                 {"recall", c.recall},
                                 {"f1", c.f1}});
    put(node["per_class"].back(), "auc", c.auc);
    put(node["per_class"].back(), "average_precision", c.average_precision);
  }
  for (const auto& [name, x, y] : scores.roc)
    node["roc"].push_back({{"name", name}, {"x", x}, {"y", y}});
  for (const auto& [answers, predicted, observed] : scores.calibration)
    node["calibration"].push_back({answers, predicted, observed});
  if (!scores.confusion.empty()) node["confusion"] = scores.confusion;
  for (const PredictionSample& c : scores.comparisons) {
    node["comparisons"].push_back(
        {{"name", c.name}, {"actual", c.actual}, {"predicted", c.predicted}});
  }
  return node;
}

Scores read_scores(const Node& node) {
  Scores scores{.rows = node.at("rows"),
                .loss = number(node.at("loss")),
                .tokens = node.value("tokens", std::int64_t{0})};
  for (const Metric& metric : kMetrics) scores.*metric.value = take(node, metric.key);
  for (const Node& c : node.value("per_class", Node::array())) {
    scores.per_class.push_back({c.at("name"), c.at("rows"), c.at("precision"), c.at("recall"),
                                c.at("f1"), take(c, "auc"), take(c, "average_precision")});
  }
  for (const Node& curve : node.value("roc", Node::array()))
    scores.roc.push_back({curve.at("name"), curve.at("x"), curve.at("y")});
  for (const Node& bin : node.value("calibration", Node::array()))
    scores.calibration.push_back({bin.at(0), bin.at(1), bin.at(2)});
  if (node.contains("confusion")) node["confusion"].get_to(scores.confusion);
  for (const Node& c : node.value("comparisons", Node::array())) {
    scores.comparisons.push_back({c.at("name"), c.at("actual"), c.at("predicted")});
  }
  return scores;
}

TrainingState read(const Node& node) {
  const Node& open = node.at("open_epoch");
  TrainingState state{.progress = {.step = node.at("step"),
                                   .epoch = node.at("epoch"),
                                   .rows = node.at("rows"),
                                   .loss = node.at("loss"),
                                   .learning_rate = node.at("learning_rate")},
                      .open_epoch = {open.at("rows"), open.at("loss"), open.at("correct")},
                      .best_epoch = node.at("best_epoch"),
                      .algorithms = node.value("algorithms", AlgorithmChoices{}),
                      .tf32 = node.at("tf32"),
                      .bf16 = node.value("bf16", false)};
  const auto* sharding =
      std::ranges::find(kShardingNames, node.value("shard", std::string("none")));
  if (sharding != kShardingNames.end())
    state.sharding = static_cast<Sharding>(sharding - kShardingNames.begin());
  if (node.contains("validation")) state.validation = read_scores(node["validation"]);
  if (node.contains("best")) state.best = read_scores(node["best"]);
  for (const Node& worker : node.at("workers")) {
    state.workers.push_back({worker.at("device"), worker.at("threads"), worker.at("micro_batch"),
                             worker.at("speed"), worker.value("workspace_bytes", std::int64_t{0})});
  }
  return state;
}

}  // namespace

std::string write_state(const TrainingState& state) {
  const Progress& progress = state.progress;
  const OpenEpoch& open = state.open_epoch;
  Node node = {
      {"step", progress.step},
      {"epoch", progress.epoch},
      {"rows", progress.rows},
      {"loss", progress.loss},
      {"learning_rate", progress.learning_rate},
      {"open_epoch", {{"rows", open.rows}, {"loss", open.loss}, {"correct", open.correct}}},
      {"best_epoch", state.best_epoch},
      {"tf32", state.tf32},
      {"workers", Node::array()}};
  if (!state.algorithms.empty()) node["algorithms"] = state.algorithms;
  if (state.bf16) node["bf16"] = true;
  if (state.sharding != Sharding::none) node["shard"] = name_of(state.sharding);
  if (state.validation) node["validation"] = write(*state.validation);
  if (state.best) node["best"] = write(*state.best);
  for (const StoredWorker& worker : state.workers) {
    node["workers"].push_back({{"device", worker.device},
                               {"threads", worker.threads},
                               {"micro_batch", worker.micro_batch},
                               {"speed", worker.speed}});
    if (worker.workspace_bytes > 0)
      node["workers"].back()["workspace_bytes"] = worker.workspace_bytes;
  }
  return node.dump(-1, ' ', false, Node::error_handler_t::replace);
}

std::optional<TrainingState> read_state(std::string_view text) {
  try {
    return read(Node::parse(text));
  } catch (const Node::exception&) {
    return std::nullopt;
  }
}

std::string write_measurement(const MetricsRecord& measurement) {
  Node line = write(measurement.scores);
  line.update(
      {{"step", measurement.step}, {"epoch", measurement.epoch}, {"split", measurement.split}});
  put(line, "learning_rate", measurement.learning_rate);
  return line.dump() + '\n';
}

std::vector<MetricsRecord> read_history(std::string_view lines) {
  std::vector<MetricsRecord> history;
  for (std::size_t end = 0; (end = lines.find('\n')) != std::string_view::npos;
       lines.remove_prefix(end + 1)) {
    try {
      const Node line = Node::parse(lines.substr(0, end));
      history.push_back({.step = line.at("step"),
                         .epoch = line.at("epoch"),
                         .split = line.at("split"),
                         .scores = read_scores(line),
                         .learning_rate = take(line, "learning_rate")});
    } catch (const Node::exception&) {
      continue;
    }
  }
  return history;
}

}  // namespace gpurun
