#include "runner/job/job.h"

#include <algorithm>

#include "tests/fuzz/target.h"

namespace gpurun::fuzz {
namespace {

/// What follows a form feed is an argument of `--set`.
void read_job(std::string_view bytes) {
  const std::size_t cut = bytes.find('\f');
  std::vector<std::string> sets;
  if (cut != std::string_view::npos) {
    // An argument of a program ends at its first zero.
    const std::string_view set = bytes.substr(cut + 1);
    sets.emplace_back(set.substr(0, set.find('\0')));
  }
  const std::string resolved =
      write_job(load_job(scratch_file("job.yaml", bytes.substr(0, cut)), sets));
  try {
    ensure(write_job(load_job(scratch_file("job.yaml", resolved))) == resolved,
           "a resolved job resolves to itself");
  } catch (const Error& error) {
    ensure(false, resolved + "runs as it is: " + error.what());
  }
}

constexpr const char* kImages = R"(version: 1
name: digits
env: {A: 1, B: "x y"}
data:
  train: {inputs: x.npy, targets: y.npy}
  validation: {fraction: 0.2, by: last}
model:
  layers:
    - &conv {conv2d: {filters: 8, kernel: 3, padding: same, activation: relu}}
    - residual: {layers: [*conv, batch_norm], activation: gelu}
    - max_pool: 2
    - flatten
    - dropout: 0.5
train:
  epochs: 3  # A comment.
  optimizer: {name: sgd, momentum: 0.9, nesterov: true}
  schedule: {name: cosine, warmup_steps: 10}
  class_weights: {a: 2, 'no': 1e-1}
resources: {device: gpu, gpus: [0, 1], memory: 8GiB, workers: per_gpu}
checkpoint: {every: 200 steps, keep: 3}
recovery: {stall_timeout: 1-00:00:00, grace: 90s}
)";

constexpr const char* kTexts = R"(---
data:
  <<: {train: [a.csv, "b*.csv"], test: c.csv}
  target: >-
    label
  missing: {x: [-1, NA]}
  types: {zip: category}
  delimiter: "\t"
  text: {column: message, unit: char, length: 255}
model: {layers: [{embedding: 8}, {conv1d: {filters: 4, kernel: 3}}, global_max_pool]}
train: {optimizer: {name: adamw, betas: [0.9, 0.99]}, early_stopping: 2, seed: 7}
)";

/// Each key and word that the schema knows, and the marks of YAML.
std::vector<std::string> words() {
  std::vector<std::string> all = {
      "\n  ", ": ",    "- ",    "&a ", "*a",   "<<: ",         "!!str ",
      "|\n",  "? ",    "---\n", "${",  "$$",   "\\u",          "~",
      "null", "1e308", ".nan",  "\f",  "\r\n", "\xEF\xBB\xBF", "9007199254740993"};
  const std::string schema = job_json_schema();
  for (std::size_t at = schema.find('"'); at != std::string::npos; at = schema.find('"', at + 1)) {
    const std::size_t end = schema.find_first_not_of("abcdefghijklmnopqrstuvwxyz_123", at + 1);
    if (end == std::string::npos || end == at + 1 || schema[end] != '"') continue;
    const std::string word = schema.substr(at + 1, end - at - 1);
    if (std::ranges::find(all, word) == all.end()) all.push_back(word);
  }
  return all;
}

}  // namespace

Target job_target() {
  const std::string shortest = "data: {train: houses.csv, target: price}\n";
  std::string wide = "\xFF\xFE";
  for (const char letter : shortest) wide += {letter, '\0'};
  return {"job",
          read_job,
          {shortest, wide, kImages, kTexts, shortest + "\fmodel.layers=[{dense: 4}]",
           std::string(kImages) + "\fmodel.layers.2.max_pool.stride=1",
           R"({"data": {"train": "a.csv", "target": ["\ud83d\ude00", "y"], "header": true}})"},
          words()};
}

}  // namespace gpurun::fuzz
