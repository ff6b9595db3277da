#include "runner/cli/init/job_template.h"

#include <fmt/core.h>

#include <sstream>
#include <utility>

#include "common/core/units.h"
#include "common/schema/emit.h"
#include "common/spec/sections.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "trainer/data/refuse.h"
#include "trainer/layers/layer_schema.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using schema::Node;
using schema::to_flow_yaml;

constexpr std::size_t kMostColumnsShown = 60;
constexpr std::size_t kCommentColumn = 34;
constexpr std::size_t kLineColumns = 100;

std::string line(std::string_view setting, std::string_view comment = "") {
  if (comment.empty()) return fmt::format("  {}\n", setting);
  return fmt::format("  {:<{}} # {}\n", setting, kCommentColumn - 3, comment);
}

/// Lines of comment, broken between words.
std::string paragraph(std::string_view indent, const std::string& text) {
  std::string lines;
  std::string current;
  std::istringstream words(escape(text));
  for (std::string word; words >> word;) {
    if (!current.empty() && indent.size() + current.size() + word.size() + 2 > kLineColumns) {
      lines += fmt::format("{}#{}\n", indent, std::exchange(current, {}));
    }
    current += " " + word;
  }
  return lines + fmt::format("{}#{}\n", indent, current);
}

/// Relative to the job's folder if it is in or beside it, so that both can move together.
void shorten(fs::path& path, const fs::path& folder) {
  if (path.empty()) return;
  std::error_code error;
  const fs::path relative = fs::relative(path.parent_path(), folder, error);
  if (error || relative.empty() || relative.string().starts_with("../..")) return;
  path = (relative / path.filename()).lexically_normal();
  if (path.string().starts_with('~')) path = "." / path;
}

Node section_of(DataSpec spec, const fs::path& folder) {
  for (SourceSpec* source : {&spec.train, &spec.test, &spec.validation.source}) {
    for (fs::path& file : source->files) shorten(file, folder);
    shorten(source->inputs, folder);
    shorten(source->targets, folder);
  }
  return data_section().write(spec);
}

/// A list of one is written as its item.
std::string setting(const Node& value) {
  const bool lone = value.is_list() && value.items.size() == 1 &&
                    (value.key == "train" || value.key == "test" || value.key == "target");
  return fmt::format("{}: {}", value.key, to_flow_yaml(lone ? value.items.front() : value));
}

std::string comment_on(const std::string& key, const DataGuess& guess, const Dataset& data) {
  if (key == "train") return "Paths start at this file's folder.";
  if (key == "test") return pluralize(data.test.rows, "row") + ", scored once at the end.";
  if (key == "validation")
    return pluralize(data.validation.rows, "row") + ", scored after each epoch.";
  if (key != "target") return "";
  return guess.target_is_guessed ? "What to predict. This is a guess: check it."
                                 : "What to predict.";
}

std::string describe_columns(const Dataset& data) {
  if (data.columns.empty()) return "";
  std::vector<std::vector<std::string>> rows;
  for (const ColumnUse& column : data.columns) {
    if (rows.size() < kMostColumnsShown) rows.push_back({column.name, column.use});
  }
  std::string text = "\n  # How each column is used:\n";
  std::istringstream table(format_table(rows, "ll"));
  for (std::string row; std::getline(table, row);) text += "  # " + row + '\n';
  if (rows.size() == data.columns.size()) return text;
  return text + fmt::format("  #   and {} more\n", data.columns.size() - rows.size());
}

/// Keys that are left to gpurun, with what it chose or with an example, ready to be uncommented.
std::string suggestions(const DataSpec& given, const TrainingSetup& setup) {
  const Dataset& data = setup.dataset;
  const Node resolved = data_section().write(data.resolved);
  std::string text;
  const auto suggest = [&](bool applies, const std::string& key, std::string_view comment) {
    const Node* value = resolved.find(key);
    if (applies && value != nullptr) text += line("# " + setting(*value), comment);
  };
  const bool table = !data.columns.empty();
  const bool features = table && data.train.format.columns().width > 0;
  const bool classes = data.target.task == Task::classification;
  if (given.validation == ValidationSpec{}) {
    text += line("# validation: 0.1", fmt::format("The share held out to check each epoch: {}.",
                                                  pluralize(data.validation.rows, "row")));
  }
  if (!given.test.given())
    text += line("# test: FILE", "More labelled data, scored once at the end.");
  suggest(!given.task && (table || given.train.files.empty()), "task",
          classes ? "`regression` predicts a quantity." : "`classification` predicts classes.");
  // These keys would make their column the only input.
  const bool alone = data.train.format.further.width == 0;
  suggest(alone && !given.text && data.resolved.text, "text",
          setup.description ? "Longer texts are cut." : "Or `unit: char`.");
  suggest(alone && !given.image && data.resolved.image, "image", "Images are resized to this.");
  if (data.input.kind == ShapeKind::image && !given.augment.any()) {
    text += line("# augment: {flip: true, shift: 2}", "Varies the training images.");
  }
  if (features) {
    const bool typed = data.resolved.types != given.types;
    text += line("# ignore: [NAME]", "Columns that new rows will not have.");
    text += line(typed ? "# " + setting(*resolved.find("types")) : "# types: {NAME: category}",
                 typed ? "Your own layers need this. Add to it where a guess is wrong."
                       : "Where a guess is wrong: number, category, date or text.");
    text += line("# missing: [-999]", "Values that stand for a missing one.");
  }
  suggest(table && !given.delimiter, "delimiter", "As detected.");
  suggest(table && !given.header, "header", "As detected.");
  return text;
}

std::string data_part(const DataGuess& guess, const TrainingSetup& setup, const fs::path& folder) {
  const Node usual = data_section().write({});
  const Node section = section_of(guess.spec, folder);
  std::string text = "data:\n";
  for (const Node& value : section.items) {
    const Node* by_default = usual.find(value.key);
    if (by_default != nullptr && to_flow_yaml(*by_default) == to_flow_yaml(value)) continue;
    text += line(setting(value), comment_on(value.key, guess, setup.dataset));
  }
  text += suggestions(guess.spec, setup) + describe_columns(setup.dataset);
  const auto add = [&](const char* label, const std::vector<Notice>& notices) {
    for (const Notice& notice : notices) {
      if (notice.cause.starts_with("cache_")) continue;  // That is about this host, not the job.
      text += paragraph("  ", fmt::format("{}: {}{}{}", label, notice.message,
                                          notice.remedy.empty() ? "" : "; ", notice.remedy));
    }
  };
  add("Note", setup.notices);
  add("Warning", setup.warnings);
  return text;
}

std::string given_model(ModelSpec model, const fs::path& folder, bool of_language) {
  shorten(model.weights, folder);
  if (fs::path source = model.pretrained; source.is_absolute()) {
    shorten(source, folder);
    model.pretrained =
        source.is_relative() && !source.string().starts_with('.') ? "." / source : source;
  }
  const Node usual = model_section().write({});
  std::string text;
  for (const Node& value : model_section().write(model).items) {
    const Node* by_default = usual.find(value.key);
    if (by_default == nullptr || to_flow_yaml(*by_default) != to_flow_yaml(value))
      text += line(setting(value));
  }
  if (of_language && !model.pretrained.empty() && !model.lora) {
    text += line("# lora: 8", "Trains only small adapters, in far less memory.");
  } else if (!model.pretrained.empty() && model.freeze.empty() && !model.lora) {
    text += line("# freeze: backbone", "Trains only the head, which is quicker.");
  }
  return text;
}

/// For texts and photographs, one nearly always does better than the default.
std::string suggest_pretrained(const Dataset& data) {
  if ((!data.resolved.text && !data.resolved.image) || data.target.task == Task::language_model)
    return "";
  return fmt::format(
      "# A pretrained model mostly does better, though it takes longer:\n"
      "# model: {{pretrained: {}}}\n#\n",
      data.resolved.text ? "distilbert/distilbert-base-uncased" : "timm/resnet18.a1_in1k");
}

std::string model_part(const ModelSpec& model, const TrainingSetup& setup, const fs::path& folder) {
  if (const std::string given = given_model(model, folder, tokens_per_row(setup) > 0);
      !given.empty())
    return "model:\n" + given;
  std::string text = suggest_pretrained(setup.dataset) +
                     fmt::format(
                         "# The default model for this data, of {}. gpurun adds the output layer.\n"
                         "# model:\n#   layers:\n",
                         pluralize(setup.network.parameter_count(), "parameter"));
  const Node layers = layer_list().write(setup.network.hidden);
  for (const Node& layer : layers.items) {
    std::string flow = to_flow_yaml(layer);
    if (layer.is_map()) flow = flow.substr(1, flow.size() - 2);
    text += fmt::format("#     - {}\n", flow);
  }
  return text;
}

}  // namespace

std::string describe_task(const TrainingSetup& setup) {
  const Dataset& data = setup.dataset;
  const TargetInfo& target = data.target;
  std::string what = target.outputs() == 1 ? "a number" : pluralize(target.outputs(), "number");
  if (target.task == Task::classification) {
    what = fmt::format("one of {} classes", format_count(target.outputs()));
  }
  if (target.task == Task::language_model) what = "the next token";
  if (!data.columns.empty() && !target.names.empty())
    what = fmt::format("{}, {},", excerpts(target.names), what);
  return fmt::format("learns to predict {} from {}", what,
                     pluralize(data.train.rows + data.validation.rows, "row"));
}

std::string job_template(const DataGuess& guess, const ModelSpec& model, const TrainingSetup& setup,
                         const fs::path& folder) {
  const TrainSpec& train = setup.experiment.train;
  std::string text = paragraph(
      "", fmt::format("This job {}. The lines that are commented out show what gpurun chooses by "
                      "itself, or what you may want to add. `gpurun schema --markdown` lists every "
                      "key.",
                      describe_task(setup)));
  const std::vector<std::string>& classes = setup.dataset.target.classes;
  if (!classes.empty()) text += paragraph("", "The classes: " + excerpts(classes));
  text += "\n" + data_part(guess, setup, folder) + "\n" + model_part(model, setup, folder);
  text += "\ntrain:\n";
  text += line("epochs: auto", fmt::format("Here {}; the weights of the best one are kept.",
                                           format_count(train.epochs.value_or(0))));
  text += line(fmt::format("batch_size: {}", train.batch_size), "Rows in a step, on any hardware.");
  text +=
      line(fmt::format("{}learning_rate: {}", setup.description ? "# " : "", train.learning_rate),
           "Lower it if the loss jumps.");
  if (!classes.empty()) text += line("# class_weights: balanced", "Makes rare classes count more.");
  text += "\nresources:\n";
  return text + line("device: auto", "Every healthy GPU, or else the CPU. Or `gpu`, or `cpu`.");
}

}  // namespace gpurun
