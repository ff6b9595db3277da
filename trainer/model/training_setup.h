#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <memory>
#include <optional>
#include "common/spec/experiment.h"
#include "trainer/data/dataset.h"
#include "trainer/layers/network.h"
#include "trainer/model/token_counts.h"
#include "trainer/pretrained/model_description.h"
#include "trainer/program/objective_config.h"

namespace gpurun {

class PretrainedModel;

/// An experiment that has been checked against its data: all that a run is, on any hardware.
struct TrainingSetup {
  /// With the layers, `epochs`, `loss`, `keep` and the data's options filled in.
  Experiment experiment;
  Dataset dataset;
  Network network;
  Objective objective;
  std::optional<ModelDescription> description;  ///< Of a pretrained model, without its tokenizer.
  std::shared_ptr<const PretrainedModel> pretrained;  ///< Only in the process that has fetched it.
  TokenCounts tokens;                                 ///< Of the training rows.
  std::int64_t shared_tokens = 0;                     ///< `LoweringOptions::shared`
  std::int64_t batch_rows = 0;  ///< `batch_size`, or all training rows if there are fewer.
  std::int64_t steps_per_epoch = 0;
  std::int64_t total_steps = 0;
  std::vector<Notice> notices;                             ///< The dataset's and the model's.
  std::vector<Notice> warnings;                            ///< Likewise.
  PreprocessingRules rules = PreprocessingRules::current;  ///< By which the data was prepared. A
                                                           ///< worker does not know them.
};

/// Prepares the data, chooses what is `auto`, and checks the layers and the starting weights.
/// `variables` are the job's `env`, which a download heeds.
[[nodiscard]] TrainingSetup make_training_setup(
    Experiment experiment, PreparationContext context = {},
    PreprocessingRules rules = PreprocessingRules::current,
    const std::map<std::string, std::string>& variables = {});
/// The same over data that is prepared already, as a worker has it.
[[nodiscard]] TrainingSetup make_training_setup(Experiment experiment, Dataset dataset);

/// The mean over a language model's training rows; 0 for any other model.
[[nodiscard]] double tokens_per_row(const TrainingSetup& setup);

/// Of the products that a training row of the usual length needs.
[[nodiscard]] double flops_per_row(const TrainingSetup& setup);

/// The precision that it trains in on GPUs that have them all.
[[nodiscard]] Precision wanted_precision(const TrainingSetup& setup);

/// Whether smaller micro-batches than the job asks for would change what is learned, without its
/// leave: that is so if a `batch_norm` has `sync`.
[[nodiscard]] bool forbids_splitting(const TrainingSetup& setup);

}  // namespace gpurun
