#include "trainer/model/training_setup.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "common/core/error.h"
#include "common/core/units.h"
#include "trainer/data/refuse.h"
#include "trainer/graph/compiler.h"
#include "trainer/layers/default_layers.h"
#include "trainer/model/fine_tuning.h"
#include "trainer/model/objective.h"
#include "trainer/model/table_recipe.h"
#include "trainer/pretrained/pretrained_model.h"
#include "trainer/pretrained/pretrained_network.h"
#include "trainer/program/tensor.h"
#include "trainer/state/output_matching.h"
#include "trainer/state/weights_file.h"

namespace gpurun {
namespace {

/// `epochs: auto` is the least that reaches both.
constexpr std::int64_t kAutoEpochs = 10;
constexpr std::int64_t kAutoSteps = 1000;

std::optional<WeightsFile> open_starting_weights(const ModelSpec& model) {
  if (model.weights.empty()) return std::nullopt;
  return WeightsFile(model.weights);
}

const ModelMetadata* metadata_of(const std::optional<WeightsFile>& start) {
  if (!start) return nullptr;
  const std::optional<ModelMetadata>& metadata = start->metadata();
  return metadata ? &*metadata : nullptr;
}

FirstLayer first_layer_of(const std::vector<LayerSpec>& layers) {
  const LayerSpec* first = first_shaping_layer(layers);
  if (first != nullptr && first->kind == "embedding") return FirstLayer::embedding;
  return first != nullptr && first->kind == "conv1d" ? FirstLayer::conv1d : FirstLayer::other;
}

bool takes_all_columns(const ModelSpec& model) {
  return model.layers ? is_ensemble(*model.layers) : model.weights.empty();
}

FewValues few_values_for(const Experiment& experiment, const ModelMetadata* start) {
  if (is_only_for_classes(experiment.train)) return FewValues::classes;
  if (start != nullptr)
    return start->target.task == Task::regression ? FewValues::numbers : FewValues::classes;
  const ModelSpec& model = experiment.model;
  return takes_all_columns(model) && model.pretrained.empty() ? FewValues::by_evidence
                                                              : FewValues::classes;
}

std::vector<LayerSpec> choose_layers(const Experiment& experiment, const Dataset& dataset,
                                     const ModelMetadata* metadata) {
  if (experiment.model.layers) return *experiment.model.layers;
  // Weights from elsewhere say nothing of their layers, and cannot be an ensemble's.
  if (experiment.model.weights.empty() && is_plain_table(dataset))
    return {default_ensemble(experiment, dataset)};
  if (metadata == nullptr) return default_layers(dataset.input, experiment.places.of("model"));
  std::vector<LayerSpec> layers = metadata->hidden;
  if (dataset.target.task == Task::language_model) return layers;
  layers.push_back(metadata->output);
  layers.back().width = dataset.target.outputs();
  return layers;
}

Keep choose_keep(const Experiment& experiment, const Dataset& dataset) {
  const TrainSpec& train = experiment.train;
  if (dataset.validation.rows > 0) {
    return train.keep.value_or(!train.epochs || train.early_stopping ? Keep::best : Keep::last);
  }
  if (!train.early_stopping && train.keep != Keep::best) return Keep::last;
  const std::string key = train.early_stopping ? "train.early_stopping" : "train.keep";
  throw Error({.fault = Fault::invalid_job,
               .where = experiment.places.of(key),
               .cause = key + " goes by the validation loss, but there are no validation rows",
               .remedy = "set data.validation to a fraction such as 0.1, or remove " + key});
}

std::int64_t auto_epochs(const TrainingSetup& setup, std::int64_t steps_per_epoch) {
  if (setup.description) return fine_tuning_epochs(setup, steps_per_epoch);
  if (setup.network.is_ensemble() && setup.experiment.train.early_stopping)
    return ensemble_epochs(setup, steps_per_epoch);
  return std::max(kAutoEpochs, divide_up(kAutoSteps, steps_per_epoch));
}

void settle_length(TrainingSetup& setup) {
  TrainSpec& train = setup.experiment.train;
  const std::int64_t rows = setup.dataset.train.rows;
  ensure(rows > 0, "there are training rows");
  setup.batch_rows = std::min(train.batch_size, rows);
  const std::int64_t steps = divide_up(rows, setup.batch_rows);
  std::int64_t epochs = train.epochs ? *train.epochs : auto_epochs(setup, steps);
  // The length of such runs is commonly given in steps.
  if (!train.epochs && (setup.description || tokens_per_row(setup) > 0))
    epochs = std::max(epochs, divide_up(train.max_steps.value_or(0), steps));
  const bool cut_short = !train.epochs && train.max_steps > epochs * steps;
  train.epochs = epochs;
  setup.steps_per_epoch = steps;
  setup.total_steps = std::min(epochs * steps, train.max_steps.value_or(epochs * steps));

  const std::string total = format_count(setup.total_steps);
  if (cut_short) {
    setup.notices.push_back(
        {.cause = "epochs_end_first",
         .message = "`epochs: auto` ends the run after " + total + " steps, before max_steps",
         .remedy = "set train.epochs higher"});
  }
  if (train.schedule.warmup_steps > setup.total_steps) {
    setup.warnings.push_back(
        {.cause = "warmup_unfinished",
         .message = "the run ends after " + total + " steps, before its warm-up does",
         .remedy = "set fewer train.schedule.warmup_steps"});
  }
}

/// What a model starts from, beside the seed.
struct Start {
  std::optional<WeightsFile> weights;
  std::shared_ptr<PretrainedModel> pretrained;
  std::optional<ModelDescription> description;  ///< Of either.
};

Start open_start(const Experiment& experiment, const PreparationContext& context,
                 const hub::Variables& variables) {
  const ModelSpec& model = experiment.model;
  Start start{open_starting_weights(model)};
  const ModelMetadata* metadata = metadata_of(start.weights);
  if (metadata != nullptr && !metadata->pretrained.empty()) {
    start.description = read_model_description(metadata->pretrained, model.weights.string());
    if (start.description->lora.rank > 0) {
      refuse_key(experiment.places.of("model.weights"),
                 "this file has a LoRA run's adapters, which a job cannot start from",
                 "merge them with `gpurun export --format huggingface`, and name that folder in "
                 "`model.pretrained`");
    }
  } else if (!model.description.empty()) {
    start.description = read_model_description(model.description, model.pretrained);
  } else if (!model.pretrained.empty()) {
    start.pretrained = std::make_shared<PretrainedModel>(model.pretrained, !model.from_scratch,
                                                         context, variables);
    start.description = start.pretrained->description();
    start.description->lora = model.lora.value_or(LoraSpec{});
  }
  if (start.description && model.layers) {
    refuse_key(experiment.places.of("model.layers"),
               "the starting weights are of a pretrained model, which has its own layers",
               "remove model.layers");
  }
  if (!start.description && !model.freeze.empty()) {
    refuse_key(experiment.places.of("model.freeze"),
               "`model.freeze` is for a pretrained model, and the starting weights are of none",
               "remove it");
  }
  return start;
}

void use_layers(TrainingSetup& setup, const Start& start) {
  Experiment& experiment = setup.experiment;
  const Dataset& dataset = setup.dataset;
  const std::vector<LayerSpec> layers =
      choose_layers(experiment, dataset, metadata_of(start.weights));
  setup.network = make_network(layers, dataset.input, dataset.train.format,
                               output_spec_of(dataset.target, dataset.train.rows),
                               experiment.places.of("model.layers"));
  experiment.model.layers = layers;
  if (setup.network.is_ensemble()) choose_ensemble_defaults(setup);
}

void use_pretrained(TrainingSetup& setup, const Start& start) {
  ModelSpec& model = setup.experiment.model;
  const Dataset& dataset = setup.dataset;
  ModelDescription& description = setup.description.emplace(start.description.value());
  description.tokenizer.clear();
  const auto build = [&](const std::vector<std::string>& freeze, float rate_scale = 1) {
    return make_pretrained_network(
        description, dataset.input, dataset.train.format,
        output_spec_of(dataset.target, dataset.train.rows), freeze,
        setup.experiment.places.of(model.lora ? "model.lora" : "model.freeze"), rate_scale);
  };
  if (start.pretrained) {
    start.pretrained->match(build({}), dataset.target);
    description.fresh = start.pretrained->description().fresh;
    if (model.lora && !model.from_scratch) description.base = start.pretrained->identity();
    const std::vector<Notice>& notices = start.pretrained->notices();
    setup.notices.insert(setup.notices.end(), notices.begin(), notices.end());
    setup.pretrained = start.pretrained;
    model.pretrained = description.source;
  }
  setup.network = build(model.freeze);
  choose_fine_tuning_defaults(setup);
  if (dataset.train.format.further.width > 0)
    setup.network = build(model.freeze, columns_rate_scale(setup.experiment.train));
}

TrainingSetup assemble(Experiment given, Dataset data, const Start& start) {
  TrainingSetup setup{.experiment = std::move(given), .dataset = std::move(data)};
  Experiment& experiment = setup.experiment;
  const Dataset& dataset = setup.dataset;
  setup.notices = dataset.notices;
  setup.warnings = dataset.warnings;
  setup.tokens = TokenCounts(dataset.train, dataset.target.task == Task::language_model);
  start.description ? use_pretrained(setup, start) : use_layers(setup, start);
  setup.shared_tokens = sharable_tokens(*setup.network.graph, setup.tokens.common_start());
  if (start.weights) {
    for (Notice& notice : start.weights->check(setup.network, dataset.target)) {
      setup.notices.push_back(std::move(notice));
    }
  }
  setup.objective = make_objective(experiment, dataset);
  if (!setup.objective.class_weights.empty()) {
    std::erase_if(setup.warnings, [](const Notice& n) { return n.cause == "class_imbalance"; });
  }
  experiment.train.loss = setup.objective.loss;
  experiment.train.keep = choose_keep(experiment, dataset);
  settle_length(setup);
  if (start.description) choose_warm_up(setup);
  experiment.train.open_keys.clear();
  return setup;
}

}  // namespace

TrainingSetup make_training_setup(Experiment experiment, PreparationContext context,
                                  PreprocessingRules rules, const hub::Variables& variables) {
  const Start start = open_start(experiment, context, variables);
  DataRequest request{.spec = experiment.data,
                      .places = experiment.places,
                      .seed = experiment.train.seed,
                      .rules = rules,
                      .context = std::move(context)};
  if (const ModelMetadata* metadata = metadata_of(start.weights)) {
    request.inherited_preprocessing = metadata->preprocessing;
    request.first_layer = first_layer_of(metadata->hidden);
  } else if (start.description) {
    request.pretrained = pretrained_input(*start.description);
  } else if (experiment.model.layers) {
    request.first_layer = first_layer_of(*experiment.model.layers);
  }
  request.takes_all_columns = takes_all_columns(experiment.model);
  if (rules == PreprocessingRules::current)
    request.few_values = few_values_for(experiment, metadata_of(start.weights));
  Dataset dataset = prepare_dataset(request);
  experiment.data = dataset.resolved;
  TrainingSetup setup = assemble(std::move(experiment), std::move(dataset), start);
  setup.rules = rules;
  return setup;
}

TrainingSetup make_training_setup(Experiment experiment, Dataset dataset) {
  const Start start = open_start(experiment, {}, {});
  return assemble(std::move(experiment), std::move(dataset), start);
}

double tokens_per_row(const TrainingSetup& setup) {
  return setup.dataset.target.task == Task::language_model ? setup.tokens.mean() : 0;
}

double flops_per_row(const TrainingSetup& setup) {
  const std::int64_t rows = setup.batch_rows;
  const MicroBatch usual{.rows = rows,
                         .tokens = setup.tokens.usual(rows),
                         .counted = setup.tokens.usually_counted(rows)};
  return training_flops(*setup.network.graph, usual, setup.shared_tokens) /
         static_cast<double>(rows);
}

Precision wanted_precision(const TrainingSetup& setup) {
  return setup.experiment.train.precision.value_or(setup.description ? Precision::bf16
                                                                     : Precision::tf32);
}

bool forbids_splitting(const TrainingSetup& setup) { return setup.network.has_synced_batch_norm; }

}  // namespace gpurun
