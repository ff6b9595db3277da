#include "runner/job/sweep_section.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <utility>

#include "common/schema/emit.h"
#include "common/schema/set.h"
#include "runner/job/stored_job.h"

namespace gpurun {
namespace {

using namespace schema;

constexpr const char* kExample = "write it as in `sweep: {train.learning_rate: [1e-3, 3e-3]}`";

/// The values of one trial, each under its whole key.
using Combination = std::vector<Node>;

/// The problems of all trials. Most are the same in each, and are kept once.
class Problems {
 public:
  void add(const Diagnosis& problem) {
    if (seen_.insert(problem.where + '\n' + problem.cause).second) reader_.report(problem);
  }
  void add(const std::string& where, const std::string& cause, const std::string& remedy) {
    add({Fault::invalid_job, where, cause, remedy});
  }
  void finish() const { reader_.finish(); }

 private:
  Reader reader_;
  std::set<std::string> seen_;
};

bool is_within(std::string_view key, std::string_view section) {
  return key.starts_with(section) &&
         (key.size() == section.size() || key[section.size()] == '.' || key[section.size()] == '[');
}

void check_keys(const std::vector<Node>& entries, Problems& problems) {
  constexpr std::array kCommon = {"version", "name",  "output",   "notify",
                                  "slurm",   "sweep", "resources"};
  for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
    const auto holds = [&](const char* section) { return is_within(entry->key, section); };
    if (std::ranges::any_of(kCommon, holds) && entry->key != "resources.memory") {
      problems.add(entry->key_where,
                   fmt::format("`{}` cannot be swept: it holds for all trials", entry->key),
                   holds("resources") ? "set it outside `sweep`; `gpurun bench` compares devices"
                                      : "set it outside `sweep`");
    }
    if (const auto first = std::ranges::find(entries, entry->key, &Node::key); first != entry) {
      problems.add(
          entry->key_where,
          fmt::format("`{}` is swept twice; it is also at {}", entry->key, first->key_where),
          "keep one of the two");
    }
  }
}

/// `train: {seed: [1, 2]}` is `train.seed: [1, 2]`, and is what `--set sweep.train.seed=` makes.
void collect_axes(const Node& map, const std::string& prefix, std::vector<Node>& axes) {
  for (Node axis : map.items) {
    axis.key = prefix + axis.key;
    if (axis.is_map() && !axis.items.empty() && !axis.displaced) {
      collect_axes(axis, axis.key + ".", axes);
      continue;
    }
    const auto earlier = std::ranges::find(axes, axis.key, &Node::key);
    if (earlier != axes.end() && axis.from_set) {
      *earlier = std::move(axis);
    } else if (!axis.displaced || axis.is_list()) {
      axes.push_back(std::move(axis));
    }
  }
}

void check_values(const Node& axis, Problems& problems) {
  if (!axis.is_list() || axis.items.empty()) {
    problems.add(axis.where, fmt::format("`{}` in `sweep` must be a list of values", axis.key),
                 kExample);
    return;
  }
  std::set<std::string> seen;
  for (const Node& value : axis.items) {
    if (seen.insert(to_flow_yaml(value)).second) continue;
    problems.add(value.where,
                 fmt::format("`{}` has the value {} twice", axis.key, to_flow_yaml(value)),
                 "keep one; to repeat a trial with other random numbers, sweep `train.seed`");
  }
}

std::vector<Combination> grid_of(const Node& sweep, Problems& problems) {
  std::vector<Node> axes;
  collect_axes(sweep, "", axes);
  check_keys(axes, problems);
  double count = 1;
  for (const Node& axis : axes) {
    check_values(axis, problems);
    count *= static_cast<double>(axis.items.size());
  }
  if (count > kMostTrials) {
    problems.add(
        sweep.key_where,
        fmt::format("the sweep has {:.0f} combinations, and may have {}", count, kMostTrials),
        "sweep fewer values, or list the combinations that matter");
  }
  problems.finish();
  std::vector<Combination> grid(1);
  for (const Node& axis : axes) {
    std::vector<Combination> longer;
    for (const Combination& start : grid) {
      for (const Node& value : axis.items) {
        Node& added = longer.emplace_back(start).emplace_back(value);
        added.key = axis.key;
        added.key_where = axis.key_where;
      }
    }
    grid = std::move(longer);
  }
  return grid;
}

std::vector<Combination> listed_in(const Node& sweep, Problems& problems) {
  if (sweep.items.size() > kMostTrials) {
    problems.add(
        sweep.key_where,
        fmt::format("the sweep has {} trials, and may have {}", sweep.items.size(), kMostTrials),
        "divide it among several jobs");
  }
  std::vector<Combination> combinations;
  for (const Node& trial : sweep.items) {
    if (trial.is_map()) {
      check_keys(combinations.emplace_back(trial.items), problems);
    } else {
      problems.add(trial.where, "each trial in a list under `sweep` must be a map",
                   "write it as in `- {train.learning_rate: 1e-3, train.batch_size: 64}`");
    }
  }
  problems.finish();
  return combinations;
}

/// The argument of a `--set` that has gone into the value; empty if none has.
std::string setting_in(const Node& value) {
  if (value.from_set && value.is_text()) return value.where;
  for (const Node& item : value.items) {
    if (std::string found = setting_in(item); !found.empty()) return found;
  }
  return "";
}

Node lay_over(Node document, Combination combination, Problems& problems) {
  // A section comes before the keys within it.
  std::ranges::stable_sort(combination, {}, [](const Node& value) { return value.key.size(); });
  for (const Node& value : combination) {
    const std::string lost = setting_in(set_value(document, value.key, value));
    if (lost.empty()) continue;
    problems.add(lost, fmt::format("`{}` is swept, so this would have no effect", value.key),
                 fmt::format("give the sweep other values, as in --set 'sweep.{}=[A, B]', or run "
                             "one job with --set sweep=none",
                             value.key));
  }
  return document;
}

/// A secret is shown as its number among the `secrets` so far.
std::string label_of(const Node& value, std::vector<std::string>& secrets) {
  std::string text = to_flow_yaml(value);
  if (!sweeps_a_secret(value)) return text;
  if (std::ranges::count(secrets, text) == 0) secrets.push_back(text);
  return fmt::format("secret-{}", std::ranges::find(secrets, text) - secrets.begin() + 1);
}

std::vector<std::string> values_of(const Combination& combination,
                                   const std::vector<std::string>& keys,
                                   std::vector<std::string>& secrets) {
  std::vector<std::string> values;
  for (const std::string& key : keys) {
    const auto value = std::ranges::find(combination, key, &Node::key);
    values.push_back(value == combination.end() ? "" : label_of(*value, secrets));
  }
  return values;
}

/// Moves the keys of `maps` on which they all agree into `common`, and the others into `own`.
void factor(const std::vector<const Node*>& maps, const std::string& prefix, Node& common,
            std::vector<Node>& own) {
  std::vector<std::string> keys;
  for (const Node* map : maps) {
    for (const Node& item : map->items) {
      if (std::ranges::count(keys, item.key) == 0) keys.push_back(item.key);
    }
  }
  for (const std::string& key : keys) {
    std::vector<const Node*> values;
    values.reserve(maps.size());
    for (const Node* map : maps) values.push_back(map->find(key));
    const auto agrees = [&](const Node* value) {
      return value && to_json(*value) == to_json(*values.front());
    };
    const auto is_map = [](const Node* value) { return value && value->is_map(); };
    if (std::ranges::all_of(values, agrees)) {
      common.add(key, *values.front());
    } else if (prefix.empty() && std::ranges::all_of(values, is_map)) {
      factor(values, key + ".", common.add(key, Node::map()), own);
    } else {
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (values[i]) own[i].add(prefix + key, *values[i]);
      }
    }
  }
}

void refuse_fastest(const Job& job, const std::string& reason) {
  if (job.resources.device != ResourcesSpec::Device::fastest) return;
  throw Error({Fault::invalid_job, job.experiment.places.of("resources.device"),
               "`fastest` chooses for one run, and " + reason,
               "use `auto`, or `cpu` if `gpurun bench` finds that faster"});
}

}  // namespace

Type<Job> sweep_section() {
  return {
      {.expects = "a map from key to a list of values, or a list of maps from key to value",
       .schema = R"("anyOf": [{"enum": ["none", null]}, )"
                 R"({"type": "object", "additionalProperties": {"type": ["array", "object"]}}, )"
                 R"({"type": "array", "items": {"type": "object"}}])",
       .remedy = kExample},
      [](const Node& node, Job& /*job*/, Reader& /*reader*/) {
        return node.is_null() || node.is_word("none");
      },
      [](const Job& /*job*/) { return Node{}; }};
}

bool has_sweep(const Node& document) {
  const Node* sweep = document.find("sweep");
  return sweep != nullptr && (sweep->is_map() || sweep->is_list());
}

Job read_sweep(const Node& document, const std::function<Job(const Node&)>& read) {
  const Node& section = *document.find("sweep");
  Problems problems;
  if (section.items.empty()) problems.add(section.where, "`sweep` is empty", kExample);
  const std::vector<Combination> combinations =
      section.is_map() ? grid_of(section, problems) : listed_in(section, problems);
  // It stays as a gap, so that a second `sweep` is found to be repeated.
  Node common = document;
  *std::ranges::find(common.items, "sweep", &Node::key) = {
      .where = section.where, .key = "sweep", .key_where = section.key_where};

  auto sweep = std::make_shared<Sweep>();
  for (const Combination& combination : combinations) {
    for (const Node& value : combination) {
      if (std::ranges::count(sweep->keys, value.key) == 0) sweep->keys.push_back(value.key);
    }
  }
  std::vector<std::string> secrets;
  for (const Combination& combination : combinations) {
    try {
      sweep->trials.push_back({values_of(combination, sweep->keys, secrets),
                               read(lay_over(common, combination, problems))});
    } catch (const Error& error) {
      for (const Diagnosis& problem : error.diagnoses()) problems.add(problem);
    }
  }
  problems.finish();
  Job job = sweep->trials.front().job;
  refuse_fastest(job, "a sweep gives each device a trial");
  for (const SweepTrial& trial : sweep->trials) {
    if (trial.job.sweep && !job.checkpoint.mirror.empty()) {
      throw Error({Fault::invalid_job, job.experiment.places.of("checkpoint.mirror"),
                   "a mirror holds a sweep's trials or a job's folds, but not the folds of trials",
                   "remove one of `checkpoint.mirror`, `sweep` and `folds`"});
    }
    if (trial.job.checkpoint.mirror == job.checkpoint.mirror) continue;
    throw Error({Fault::invalid_job, section.key_where,
                 "`checkpoint.mirror` cannot be swept: it holds for all trials",
                 "set it outside `sweep`"});
  }
  job.sweep = std::move(sweep);
  return job;
}

Job with_folds(Job job) {
  ValidationSpec& validation = job.experiment.data.validation;
  if (validation.folds == 0 || validation.fold > 0) return job;
  refuse_fastest(job, "`folds` give each device a run of its own");
  auto sweep = std::make_shared<Sweep>(Sweep{.keys = {"data.validation.fold"}, .of_folds = true});
  while (validation.fold++ < validation.folds)
    sweep->trials.push_back({{std::to_string(validation.fold)}, job});
  validation.fold = 1;
  job.sweep = std::move(sweep);
  return job;
}

Node write_sweep(const Sweep& sweep, const std::function<Node(const Job&)>& write) {
  std::vector<Node> jobs;
  std::vector<const Node*> maps;
  jobs.reserve(sweep.trials.size());
  maps.reserve(sweep.trials.size());
  for (const SweepTrial& trial : sweep.trials) maps.push_back(&jobs.emplace_back(write(trial.job)));
  Node common = Node::map();
  std::vector<Node> own(jobs.size(), Node::map());
  factor(maps, "", common, own);
  common.add("sweep", Node::list(std::move(own)));
  return common;
}

}  // namespace gpurun
