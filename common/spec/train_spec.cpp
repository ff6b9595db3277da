#include "common/schema/scalars.h"
#include "common/schema/section.h"
#include "common/spec/sections.h"

namespace gpurun {
namespace {

using namespace schema;

constexpr std::int64_t kMostRows = 10'000'000;
constexpr std::int64_t kMostEpochs = 1'000'000;
constexpr std::int64_t kMostSteps = 1'000'000'000;
/// Far beyond any use, and small enough that products of these stay finite as floats.
constexpr Range kFactor{.least = 0, .most = 1e6};

Type<OptimizerSpec> betas() {
  const auto list = list_of(number(kBelowOne), "a list of two numbers from 0 to below 1");
  TypeDoc doc = list.doc;
  doc.schema += R"(, "minItems": 2, "maxItems": 2)";
  return {doc,
          [list](const Node& node, OptimizerSpec& spec, Reader& reader) {
            std::vector<double> pair;
            if (node.items.size() != 2 || !list.read(node, pair, reader)) return false;
            spec.beta1 = pair[0];
            spec.beta2 = pair[1];
            return true;
          },
          [list](const OptimizerSpec& spec) {
            return list.write({spec.beta1, spec.beta2});
          }};
}

Type<OptimizerKind> optimizer_name() {
  using enum OptimizerKind;
  return choice<OptimizerKind>(
      {{"sgd", sgd}, {"adam", adam}, {"adamw", adamw}, {"rmsprop", rmsprop}});
}

Type<OptimizerSpec> optimizer() {
  using O = OptimizerSpec;
  using enum OptimizerKind;
  return Section<O>()
      .key("name", &O::kind, optimizer_name(), "The rule, as `torch.optim` defines it.")
      .shorthand()
      .key("momentum", &O::momentum, number(kBelowOne), "The share of the last update to repeat.")
      .only("`sgd` and `rmsprop`", [](const O& o) { return o.kind == sgd || o.kind == rmsprop; })
      .key("nesterov", &O::nesterov, boolean(), "Use Nesterov's form of `momentum`.")
      .only("`sgd`", [](const O& o) { return o.kind == sgd; })
      .key("weight_decay", &O::weight_decay, number(kFactor), "The pull of weights towards zero.")
      .by_default("`0.01` for `adamw`, else `0`")
      .key("betas", betas(), "How slowly the averages of the gradient and its square move.")
      .only("`adam` and `adamw`", [](const O& o) { return o.kind == adam || o.kind == adamw; })
      .key("alpha", &O::alpha, number(kBelowOne),
           "How slowly the squared gradient's average moves.")
      .only("`rmsprop`", [](const O& o) { return o.kind == rmsprop; })
      .key("eps", &O::eps, number({.least = 1e-30, .most = 1}), "Keeps the divisor above zero.")
      .only("`adam`, `adamw` and `rmsprop`", [](const O& o) { return o.kind != sgd; })
      .check([](O& o, Reader& reader) {
        if (o.kind == adamw && !reader.given("weight_decay")) o.weight_decay = 0.01;
        if (o.nesterov && o.momentum == 0) {
          reader.report(reader.place("nesterov"), "`nesterov` needs a `momentum` above 0",
                        "add `momentum: 0.9`");
        }
      })
      .type();
}

Type<ScheduleSpec> schedule() {
  using S = ScheduleSpec;
  using enum S::Kind;
  return Section<S>()
      .key("name", &S::kind,
           choice<S::Kind>({{"constant", constant}, {"cosine", cosine}, {"linear", linear}}),
           "`cosine` and `linear` lower the rate at every step, reaching zero at the end.")
      .shorthand()
      .key("warmup_steps", &S::warmup_steps, whole(0, kMostSteps),
           "Steps over which the rate first climbs to `learning_rate`.")
      .type();
}

Type<ClassWeightsSpec> class_weights() {
  using W = ClassWeightsSpec;
  const Type<W> given = either(
      member(&W::balanced, choice<bool>({{"balanced", true}})),
      member(&W::by_class, map_of(number(kFactor), "a map from class to weight")), &W::balanced);
  return either(keyword<W>("none"), given,
                [](const W& weights) { return !weights.balanced && weights.by_class.empty(); });
}

/// It is left out of a written job that goes by the loss.
Type<std::string_view> metric() {
  auto type = choice<std::string_view>({{"loss", "loss"},
                                        {"accuracy", "accuracy"},
                                        {"macro_f1", "macro_f1"},
                                        {"micro_f1", "micro_f1"},
                                        {"auc", "auc"},
                                        {"average_precision", "average_precision"},
                                        {"rmse", "rmse"},
                                        {"mae", "mae"},
                                        {"r2", "r2"}});
  type.write = [write = type.write](std::string_view key) {
    return key == "loss" ? Node{} : write(key);
  };
  return type;
}

/// It is left out of a written job that keeps them whole.
Type<bool> gradient_precision() {
  auto type = choice<bool>({{"fp32", false}, {"bf16", true}});
  type.write = [write = type.write](bool bf16) { return bf16 ? write(bf16) : Node{}; };
  return type;
}

/// The type of a key that can be one of `TrainSpec::open_keys`.
template <typename Member>
Type<TrainSpec> unless_open(const char* key, Member TrainSpec::*field, const Type<Member>& type) {
  Type<TrainSpec> whole = member(field, type);
  whole.write = [key, write = whole.write](const TrainSpec& train) {
    Node node = train.open_keys.contains(key) ? Node{} : write(train);
    std::erase_if(node.items, [&](const Node& option) {
      return train.open_keys.contains(key + ("." + option.key));
    });
    return node;
  };
  return whole;
}

}  // namespace

void leave_defaults_open(Experiment& experiment, Reader& reader) {
  const std::optional<std::vector<LayerSpec>>& layers = experiment.model.layers;
  if (layers && !is_ensemble(*layers)) return;
  for (const std::string key :
       {"batch_size", "optimizer", "learning_rate", "schedule", "clip_norm", "early_stopping"}) {
    if (!reader.given("train." + key)) experiment.train.open_keys.insert(key);
  }
  // To set one of their options does not choose another optimiser or schedule.
  const auto has_no_name = [&](const std::string& key) {
    return reader.given(key) && !reader.given(key + ".name");
  };
  TrainSpec& train = experiment.train;
  if (experiment.model.pretrained.empty()) {
    // Only the data will tell whether the model is an ensemble.
    for (const std::string key : {"optimizer.name", "optimizer.weight_decay", "optimizer.betas"}) {
      if (has_no_name("train.optimizer") && !reader.given("train." + key))
        train.open_keys.insert(key);
    }
    return;
  }
  if (has_no_name("train.schedule")) train.schedule.kind = ScheduleSpec::Kind::linear;
  if (has_no_name("train.optimizer")) {
    train.optimizer.kind = OptimizerKind::adamw;
    if (!reader.given("train.optimizer.weight_decay")) train.optimizer.weight_decay = 0.01;
  }
}

Type<TrainSpec> train_section() {
  using T = TrainSpec;
  const auto losses = choice<LossKind>({{"cross_entropy", LossKind::cross_entropy},
                                        {"mse", LossKind::mse},
                                        {"mae", LossKind::mae},
                                        {"huber", LossKind::huber},
                                        {"binary_cross_entropy", LossKind::binary_cross_entropy}});
  const auto smoothing = either(keyword<double>("none"), number({.least = 0, .most = 1}),
                                [](double share) { return share == 0; });
  return Section<T>()
      .key("epochs", &T::epochs, word_or("auto", whole(1, kMostEpochs)),
           "Passes over the data. For your own `layers`, `auto` is 10, or what 1,000 steps take.")
      .key("max_steps", &T::max_steps, word_or("none", whole(1, kMostSteps)),
           "Stop after this many updates, even within an epoch.")
      .key("batch_size", unless_open("batch_size", &T::batch_size, whole(1, kMostRows)),
           "Rows per update, over all workers together.")
      .key("micro_batch", &T::micro_batch, word_or("auto", whole(1, kMostRows)),
           "The most rows a worker computes at once. It saves memory and leaves the batch whole.")
      .key("optimizer", unless_open("optimizer", &T::optimizer, optimizer()),
           "How gradients become updates.")
      .by_default("`adam`")
      .key("learning_rate", unless_open("learning_rate", &T::learning_rate, number(kFactor)),
           "The scale of each update.")
      .key("schedule", unless_open("schedule", &T::schedule, schedule()),
           "How the learning rate changes during the run.")
      .by_default("`constant`")
      .key("loss", &T::loss, word_or("auto", losses),
           "What is minimised. For numbers `auto` is `mse`.")
      .key("class_weights", &T::class_weights, class_weights(),
           "Makes some classes count for more. A class that the map leaves out weighs 1.")
      .key("label_smoothing", &T::label_smoothing, smoothing,
           "The share of each label that is spread over all classes.")
      .key("clip_norm",
           unless_open("clip_norm", &T::clip_norm,
                       word_or("none", number({.least = 0, .most = 1e12, .without_least = true}))),
           "A longer gradient is scaled down to this length.")
      .key(
          "early_stopping",
          unless_open("early_stopping", &T::early_stopping, word_or("none", whole(1, kMostEpochs))),
          "Stop after this many epochs without a better `metric`.")
      .key("keep", &T::keep,
           word_or("auto", choice<Keep>({{"best", Keep::best}, {"last", Keep::last}})),
           "The weights to end with. `auto` is `best` under `epochs: auto` or "
           "`early_stopping`, else `last`.")
      .key("metric", &T::metric, metric(), "The validation score that tells the best.")
      .by_default("`loss`")
      .key("precision", &T::precision,
           word_or("auto", choice<Precision>({{"fp32", Precision::fp32},
                                              {"tf32", Precision::tf32},
                                              {"bf16", Precision::bf16}})),
           "The arithmetic of matrix products. `auto` is `fp32` on the CPU; on GPUs it is `tf32`, "
           "or `bf16` for a pretrained model.")
      .key("gradient_precision", &T::bf16_gradients, gradient_precision(),
           "That in which workers exchange gradients.")
      .by_default("`fp32`")
      .key("seed", &T::seed, any_unsigned(),
           "Fixes the first weights, the validation rows, the order of rows and dropout.")
      .key("shuffle", &T::shuffle, boolean(), "Visit the rows in a new order in each epoch.")
      .key("deterministic", &T::deterministic, boolean(),
           "Use only algorithms that give the same bytes on every run.")
      .type("`train`");
}

std::string name_of(OptimizerKind kind) { return optimizer_name().write(kind).text; }

}  // namespace gpurun
