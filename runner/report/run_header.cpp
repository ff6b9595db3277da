#include "runner/report/run_header.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/job/command_secrets.h"
#include "runner/launch/snapshot/snapshot.h"
#include "runner/plan/fallbacks.h"
#include "runner/report/device_tables.h"

namespace gpurun {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr std::size_t kMostColumns = 24;
constexpr std::size_t kMostNames = 12;

std::string describe_input(const Shape& input) {
  switch (input.kind) {
    case ShapeKind::tokens:
      return fmt::format("{}{} from a vocabulary of {}", input.packed ? "up to " : "",
                         pluralize(input.width, "token"), format_count(input.vocabulary));
    case ShapeKind::sequence:
    case ShapeKind::states:
      return fmt::format("sequences of {} with {}", pluralize(input.width, "position"),
                         pluralize(input.channels, "channel"));
    case ShapeKind::image:
      return fmt::format("images of {}x{} with {}", input.height, input.width,
                         pluralize(input.channels, "channel"));
    case ShapeKind::vector:
      break;
  }
  return pluralize(input.channels, "value");
}

std::string describe_target(const TargetInfo& target) {
  const std::string names = target.names.empty() ? "" : list_names(target.names, kMostNames) + ": ";
  if (target.task == Task::language_model) return "the next token";
  if (target.task == Task::regression) return names + "regression";
  if (target.task == Task::multilabel) {
    if (target.separator.empty()) return names + "labels, each yes or no";
    return fmt::format("{}any of {} ({})", names, pluralize(target.outputs(), "label"),
                       list_names(target.classes, kMostNames));
  }
  return fmt::format("{}{} {} ({})", names, target.classes.size(),
                     target.classes.size() == 1 ? "class" : "classes",
                     list_names(target.classes, kMostNames));
}

std::string describe_columns(const std::vector<ColumnUse>& columns) {
  Rows rows;
  for (const ColumnUse& column : std::span(columns).first(std::min(columns.size(), kMostColumns))) {
    rows.push_back({column.name, column.use});
  }
  std::string text = format_table(rows, "ll");
  if (columns.size() > rows.size()) {
    text += fmt::format("  and {} more, which `gpurun plan --json` lists\n",
                        columns.size() - rows.size());
  }
  return text;
}

std::string describe_data(const Dataset& data) {
  return fmt::format("Data: {} training, {} validation and {} test rows\n{}Input: {}\nTarget: {}\n",
                     format_count(data.train.rows), format_count(data.validation.rows),
                     format_count(data.test.rows), describe_columns(data.columns),
                     describe_input(data.input), escape(describe_target(data.target)));
}

std::string describe_model(const Network& network) {
  Rows rows = {{"layer", "", "output", "parameters"}};
  for (const LayerRow& layer : network.rows) {
    rows.push_back({layer.name,
                    std::string(2 * static_cast<std::size_t>(layer.depth), ' ') + layer.description,
                    fmt::to_string(fmt::join(layer.shape, "x")),
                    layer.parameters > 0 ? format_count(layer.parameters) : ""});
  }
  std::string model = pluralize(network.parameter_count(), "parameter");
  if (!network.pretrained.empty()) {
    std::int64_t frozen = -network.parameter_count();
    for (const LayerRow& layer : network.rows) frozen += layer.parameters;
    model = fmt::format("{}, {}", escape(display_path(network.pretrained).string()), model);
    if (frozen > 0) model += fmt::format(" to train and {} frozen", format_count(frozen));
  }
  return fmt::format("Model: {}\n{}", model, format_table(rows, "llrr"));
}

std::string describe_training(const TrainingSetup& setup) {
  const TrainSpec& train = setup.experiment.train;
  const std::int64_t epochs = (setup.total_steps - 1) / setup.steps_per_epoch + 1;
  std::string schedule;
  if (const std::int64_t steps = train.schedule.warmup_steps; steps > 0) {
    schedule = " after a warm-up of " + pluralize(steps, "step");
  }
  if (train.schedule.kind != ScheduleSpec::Kind::constant) schedule += ", falling to 0";
  return fmt::format("Training: {}{} in {}, batches of {}, {} with learning rate {:g}{}\n",
                     train.early_stopping ? "at most " : "", pluralize(setup.total_steps, "step"),
                     pluralize(epochs, "epoch"), format_count(setup.batch_rows),
                     name_of(train.optimizer.kind), train.learning_rate, schedule);
}

std::string describe_programs(const CommandPlan& plan) {
  const bool differ =
      std::ranges::count(plan.programs, plan.programs.front()) < std::ssize(plan.programs);
  HostNotices programs(differ);
  for (std::size_t i = 0; i < plan.hosts.size(); ++i) {
    programs.add(plan.hosts[i].name, Notice{.message = plan.programs[i]});
  }
  std::string text;
  for (const Notice& line : programs.all()) text += escape("Program: " + line.message) + '\n';
  return text;
}

std::string describe_snapshot(const Snapshot& snapshot) {
  if (snapshot.folder().empty()) return "";
  std::string text = "Code: as copied to " + display_path(snapshot.folder()).string();
  if (const std::optional<GitState> git = snapshot.git()) {
    text += fmt::format(", from commit {:.12}{}", git->commit, git->dirty ? " with changes" : "");
  }
  return escape(text) + '\n';
}

}  // namespace

std::string describe_notices(const std::vector<Notice>& notices, const std::vector<Notice>& told) {
  std::string text;
  for (const Notice& notice : notices) {
    if (std::ranges::count(told, notice) > 0) continue;
    text += fmt::format("note: {}\n", escape(notice.message));
    if (!notice.remedy.empty())
      text += fmt::format("  to change this: {}\n", escape(notice.remedy));
  }
  return text;
}

std::string describe_setup(const TrainingSetup& setup) {
  return describe_data(setup.dataset) + describe_model(setup.network) + describe_training(setup);
}

std::string describe_plan(const TrainingSetup& setup, const Plan& plan) {
  return describe_setup(setup) + describe_devices(plan) + describe_workers(plan) +
         describe_notices(plan.notices);
}

std::string describe_command_plan(const Job& job, const CommandPlan& plan,
                                  const std::vector<Notice>& told) {
  return escape("Command: " + joined(masked_words(job.command.words), " ", shell_quote)) + '\n' +
         describe_programs(plan) + describe_snapshot(Snapshot(job.command.snapshot)) +
         describe_command_devices(plan, told) + describe_given_gpus(plan) +
         describe_notices(plan.notices);
}

}  // namespace gpurun
