#include "common/spec/experiment.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "common/core/error.h"
#include "trainer/layers/layer_schema.h"

namespace gpurun {
namespace {

using Names = std::vector<std::string>;

Experiment read(const std::string& text) { return read_experiment(text, "job.yaml"); }
DataSpec data(const std::string& lines) { return read("data:\n train: /t\n " + lines).data; }
TrainSpec train(const std::string& keys) { return read("train: {" + keys + "}").train; }
LayerSpec layer(const std::string& text) { return read_layers("- " + text, "here").at(0); }

std::string problems(const std::string& text) {
  try {
    static_cast<void>(read(text));
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::invalid_job);
    return error.what();
  }
  return "no problem";
}

struct Refusal {
  std::string text;
  std::string part;  ///< Of the message.
};

void expect_refusals(const std::vector<Refusal>& cases) {
  for (const Refusal& c : cases) {
    const std::string message = problems(c.text);
    EXPECT_NE(message.find(c.part), std::string::npos) << c.text << "\ngave\n" << message;
  }
}

TEST(Values, NumbersMayBeSpelledInManyWays) {
  for (const std::string text : {"1e-3", "1.0e-3", "0.001", ".001", "+1E-3", "'0.001'"}) {
    EXPECT_EQ(train("learning_rate: " + text).learning_rate, 0.001) << text;
  }
  for (const std::string text : {"1000", "1e3", "1_000", "1000.0", "01000", "!!int 1000"}) {
    EXPECT_EQ(train("max_steps: " + text).max_steps, 1000) << text;
  }
  EXPECT_EQ(train("seed: 18446744073709551615").seed, ~std::uint64_t{0});
  EXPECT_FALSE(train("shuffle: no").shuffle);
  EXPECT_FALSE(train("max_steps: null").max_steps);
  EXPECT_FALSE(train("clip_norm: None").clip_norm);
}

TEST(Values, ALabelStaysAsItWasSpelled) {
  for (const std::string text : {"no", "null", "NULL", "~", "007", "1.50", "12:30:00", "none"}) {
    EXPECT_EQ(data("target: " + text).target, Names{text});
    EXPECT_EQ(data("missing: [" + text + ", x]").missing, (Names{text, "x"}));
    EXPECT_EQ(train("class_weights: {" + text + ": 2}").class_weights.by_class.at(text), 2);
  }
}

TEST(Values, BadOnesAreRefusedWithTheirRange) {
  expect_refusals({
      {"train: {epochs: 0}", "1:17: `train.epochs` must be `auto`, or a whole number from 1 to"},
      {"train: {epochs: 2.5}", "it is `2.5`"},
      {"train: {epochs: }", "it is empty"},
      {"train: {epochs: [1]}", "it is a list of 1"},
      {"train: {epochs: atuo}", "did you mean `auto`?"},
      {"train: {batch_size: 1e30}", "from 1 to 10,000,000"},
      {"train: {batch_size: 0x10}", "it is `0x10`"},
      {"train: {seed: -1}", "it is `-1`"},
      {"train: {seed: 18446744073709551616}", "2^64 - 1"},
      {"train: {learning_rate: nan}", "it is `nan`"},
      {"train: {learning_rate: 1e999}", "it is `1e999`"},
      {"train:\n  learning_rate: 0,01", "a dot for decimals"},
      {"train: {clip_norm: 0}", "above 0"},
      {"train: {shuffle: ture}", "did you mean `true`?"},
      {"train: {class_weights: {a: -1}}", "`train.class_weights.a` must be"},
      {"train: {precision: fp16}", "`auto`, `fp32`, `tf32` or `bf16`"},
      {"train: 5", "`train` must be a map"},
      {"data: {train: a, delimiter: ';;'}", "one character"},
      {"data: {train: a, types: {x: colour}}", "`number`, `category`, `date`, `text` or `image`"},
      {"data: {train: a, columns: [x, y, x]}", "1:34: `data.columns` names \"x\" twice"},
      {"data: {train: {inputs: a}}", "`data.train.targets` is missing"},
      {"data: {train: a, validation: 1}", "from 0 to below 1"},
      {"data: {train: a, validation: []}", "it is a list of 0"},
      {"data: {train: a, validation: {by: group}}", "needs a `column`"},
      {"data: {train: a, validation: {column: x}}", "for `by: last`, `by: group` and `folds`"},
      {"data: {train: a, validation: {inputs: x, targets: y, by: last}}", "unknown key `by`"},
  });
}

TEST(Keys, AnUnknownOneGetsTheNearestName) {
  expect_refusals({
      {"trian: {}", "1:1: unknown key `trian`\n  fix: did you mean `train`?"},
      {"train: {lr: 1}", "did you mean `learning_rate`?"},
      {"train: {BatchSize: 1}", "did you mean `batch_size`?"},
      {"train: {optimiser: sgd}", "did you mean `optimizer`?"},
      {"train: {momentum: 0.9}", "it belongs under `train.optimizer`"},
      {"epochs: 3", "it belongs under `train`"},
      {"train: {epochs:3}", "put a space after the colon"},
      {"model: {zzz: 1}", "use `layers`, `weights`, `pretrained`"},
  });
}

TEST(Keys, AllProblemsAreListedTogetherAndOnlyOnce) {
  EXPECT_EQ(problems("data:\n  trian: a\ntrain:\n  seed: 1\n  seed: 2\n  shuffle: 2\n"),
            "job.yaml:2:3: unknown key `trian` in `data`\n"
            "  fix: did you mean `train`?\n"
            "job.yaml:5:3: `train.seed` is repeated; it is also at job.yaml:4:3\n"
            "  fix: keep one of the two\n"
            "job.yaml:6:12: `train.shuffle` must be `true` or `false`; it is `2`\n"
            "  fix: change the value");
  std::string many;
  for (int i = 0; i < 130; ++i) many += "key" + std::to_string(i) + ": 1\n";
  EXPECT_TRUE(problems(many).ends_with("\nand 30 more"));
}

TEST(Keys, RememberWhereTheyWereWritten) {
  const Experiment e = read("data:\n  train: /a\n  target: y\nmodel:\n  layers:\n    - relu\n");
  EXPECT_EQ(e.places.of("data.target"), "job.yaml:3:11");
  EXPECT_EQ(e.places.of("data.task"), "job.yaml:1:1");
  EXPECT_EQ(e.places.of("train.loss"), "job.yaml");
  EXPECT_EQ(e.model.layers->at(0).where, "job.yaml:6:7");
  EXPECT_EQ(layer("relu").where, "here");
}

TEST(Yaml, AnchorsAndMergeKeysWork) {
  const auto layers = read_layers(
      "- conv2d: &a {filters: 8, kernel: 3}\n"
      "- conv2d: &b {stride: 2, <<: *a, filters: 16}\n"
      "- conv2d: {<<: [*a, *b]}\n",
      "here");
  EXPECT_EQ(std::tuple(layers[1].width, layers[1].window, layers[1].stride), std::tuple(16, 3, 2));
  EXPECT_EQ(std::tuple(layers[2].width, layers[2].window, layers[2].stride), std::tuple(8, 3, 2));
}

TEST(Yaml, DocumentMarkersAndCompactJsonWork) {
  for (const char* text :
       {"%YAML 1.2\n---\ntrain: {seed: 4}\n...\n", "train: !!map {seed: 4}\n---\n",
        R"({"train":{"seed":4},"model":null})", "{\n\t\"train\": {\n\t\t\"seed\": 4\n\t}\n}"}) {
    EXPECT_EQ(read(text).train.seed, 4U) << text;
  }
}

TEST(Yaml, BrokenTextIsExplained) {
  expect_refusals({
      {"train:\n\tseed: 1\n", "2:1: this line is indented with a tab"},
      {"train:\n  seed: 1\n\tepochs: 2\n", "3:1: this line is indented with a tab"},
      {"model:\n  layers:\n\t- relu\n", "3:1: this line is indented with a tab"},
      {"data:\n  target: \"y\n  train: a\n", "2:11: this quote is never closed"},
      {"train: {seed: 1\n", "a comma or a closing bracket is missing"},
      {"data:\n  ignore: *_id\n", "2:11: a value that starts with * is an alias"},
      {"data:\n  train: \"C:\\Users\\me\"\n", "use single quotes"},
      {"train:\n  seed: 1\n epochs: 2\n", "3:2: this is not valid YAML"},
      {"train: {}\n---\nmodel: {}\n", "2:1: more text follows"},
      {"  train: {}\nmodel: {}\n", "2:1: more text follows"},
      {"train: !include other.yaml", "the YAML tag `!include`"},
      {"train: {<<: 5}", "can only merge maps"},
      {"train: {<<: {seed: 1, seed: 2}}", "is repeated"},
      {"train: &a {optimizer: *a}", "inside the value it stands for"},
      {"```yaml\ntrain: {}\n```", "1:1: this line is Markdown"},
      {"train:\n\u00A0 seed: 1", "2:1: this is a no-break space"},
      {"train:\n  seed:\u00A01", "2:8: this is a no-break space"},
      {"[a]: b", "a key must be a name"},
      {"train:\n  seed: \x04", "2:9: this is not text"},
      {"data:\n  target:\n  null: 1\n", "`data.target` must be"},
  });
}

TEST(Yaml, NestingAndAliasesAreBounded) {
  std::string wide = "a0: &a0 [x, x]\n";
  std::string deep = wide;
  for (int i = 1; i < 70; ++i) {
    const std::string start = "a" + std::to_string(i) + ": &a" + std::to_string(i) + " [";
    const std::string last = "*a" + std::to_string(i - 1);
    wide += start + last + ", " + last + "]\n";
    deep += start + last + "]\n";
  }
  expect_refusals({{wide, "more than 250,000 values"},
                   {deep, "more than 64 levels"},
                   {std::string(5000, '['), "more than 64 levels"}});
}

TEST(Data, SourcesAndValidationTakeEachOfTheirForms) {
  EXPECT_EQ(data("test: [/a, /b*.csv]").test.files.at(1), "/b*.csv");
  EXPECT_EQ(data("test: {inputs: /x, targets: /y}").test.targets, "/y");
  EXPECT_TRUE(data("test: {inputs: /x, targets: /y}").test.files.empty());
  EXPECT_FALSE(data("test: none").test.given());
  EXPECT_EQ(data("").validation.fraction, 0.1);
  EXPECT_EQ(data("validation: 0.25").validation.fraction, 0.25);
  EXPECT_EQ(data("validation: none").validation.fraction, 0);
  EXPECT_EQ(data("validation: /v.csv").validation.source.files.at(0), "/v.csv");
  EXPECT_EQ(data("validation: {inputs: /x, targets: /y}").validation.source.inputs, "/x");
  const ValidationSpec grouped = data("validation: {by: group, column: id}").validation;
  EXPECT_EQ(grouped.by, ValidationSpec::By::group);
  EXPECT_EQ(grouped.column, "id");
  for (const std::string tab : {"tab", "\\t", "'\\t'", R"("\t")"}) {
    EXPECT_EQ(data("delimiter: " + tab).delimiter, '\t');
  }
  EXPECT_TRUE(data("missing: {age: 0}").missing.empty());
  const DataSpec both = data("missing: {'*': -1, age: [0, 999]}");
  EXPECT_EQ(both.missing, Names{"-1"});
  EXPECT_EQ(both.missing_by_column.at("age"), (Names{"0", "999"}));
}

TEST(Data, PathsExpandTheHomeFolderAndVariables) {
  ::setenv("HOME", "/home/me", 1);
  ::setenv("SPEC_DIR", "/$raw", 1);
  ::setenv("SPEC_EMPTY", "", 1);
  ::unsetenv("SPEC_UNSET");
  const std::pair<std::string, std::string> cases[] = {
      {"~/a", "/home/me/a"},       {"/a/~/b", "/a/~/b"},  {"$SPEC_DIR/a", "/$raw/a"},
      {"${SPEC_DIR}x", "/$rawx"},  {"/$$HOME", "/$HOME"}, {"/cost$/$5$", "/cost$/$5$"},
      {"/link/../a", "/link/../a"}};
  for (const auto& [text, path] : cases) EXPECT_EQ(data("test: " + text).test.files.at(0), path);
  expect_refusals({{"data: {train: $SPEC_UNSET/a}", "uses the variable SPEC_UNSET, which is not"},
                   {"data: {train: $SPEC_EMPTY}", "expands to nothing"},
                   {"data: {train: '${SPEC_DIR'}", "not followed by a name and `}`"},
                   {R"(data: {train: "a\0b"})", "holds a zero byte"}});
}

TEST(Optimizers, HaveTheDefaultsAndOptionsOfTorch) {
  EXPECT_EQ(train("").optimizer.weight_decay, 0);
  EXPECT_EQ(train("optimizer: AdamW").optimizer.weight_decay, 0.01);
  EXPECT_EQ(train("optimizer: {weight_decay: 0, name: adamw}").optimizer.weight_decay, 0);
  EXPECT_EQ(train("optimizer: {betas: [0.8, 0.95]}").optimizer.beta2, 0.95);
  EXPECT_EQ(train("optimizer: {alpha: 0.9, name: rmsprop}").optimizer.alpha, 0.9);
  expect_refusals({
      {"train: {optimizer: {momentum: 0.9}}", "momentum` is only for `sgd` and `rmsprop`"},
      {"train: {optimizer: {name: sgd, eps: 1e-6}}", "eps` is only for"},
      {"train: {optimizer: {name: rmsprop, betas: [0, 0]}}", "betas` is only for"},
      {"train: {optimizer: {name: sgd, nesterov: true}}", "needs a `momentum`"},
      {"train: {optimizer: {betas: [0.9]}}", "a list of two numbers"},
      {"train: {optimizer: {betas: [0.9, 1]}}", "`train.optimizer.betas.1` must be"},
  });
}

TEST(Layers, AreWrittenWithEveryDefaultFilledIn) {
  const std::pair<std::string, std::string> cases[] = {
      {"dense: 4", R"({"dense": {"units": 4, "activation": "none", "bias": true}})"},
      {"dense: {units: 4, activation: softmax, bias: no}",
       R"({"dense": {"units": 4, "activation": "softmax", "bias": false}})"},
      {"conv1d: {filters: 2, kernel: 3, activation: linear}",
       R"({"conv1d": {"filters": 2, "kernel": 3, "stride": 1, "padding": "valid", )"
       R"("activation": "none", "bias": true}})"},
      {"max_pool: 3", R"({"max_pool": {"size": 3, "stride": 3}})"},
      {"avg_pool: {stride: 1, size: 3}", R"({"avg_pool": {"size": 3, "stride": 1}})"},
      {"batch_norm", R"({"batch_norm": {"activation": "none", "sync": true}})"},
      {"layer_norm: gelu", R"({"layer_norm": {"activation": "gelu"}})"},
      {"dropout", R"({"dropout": {"rate": 0.5}})"},
      {"dropout: 0", R"({"dropout": {"rate": 0}})"},
      {"embedding: 8", R"({"embedding": {"size": 8}})"},
      {"residual: [tanh]", R"({"residual": {"layers": ["tanh"], "activation": "none"}})"},
      {"flatten: {}", R"("flatten")"},
      {"global_max_pool:", R"("global_max_pool")"},
      {"ReLU", R"("relu")"},
  };
  for (const auto& [text, json] : cases) EXPECT_EQ(write_layers({layer(text)}), "[" + json + "]");
  EXPECT_EQ(layer("Leaky_ReLU").kind, "leaky_relu");
  EXPECT_EQ(layer("sigmoid").activation, Activation::sigmoid);
  EXPECT_TRUE(read("model: {layers: []}").model.layers->empty());
  EXPECT_FALSE(read("model:").model.layers);
}

TEST(Layers, BadOnesAreRefused) {
  const auto model = [](const std::string& text) { return "model:\n layers:\n - " + text; };
  std::string nested = "relu";
  for (int i = 0; i < 9; ++i) nested = "{residual: [" + nested + "]}";
  expect_refusals({
      {model("dense"), "3:4: `model.layers.0.dense.units` is missing"},
      {model("conv2d: 8"), "`model.layers.0.conv2d.kernel` is missing"},
      {model("conv2d: {filters: 8, kernel_size: 3}"), "did you mean `kernel`?"},
      {model("conv2d: {filters: 8, kernel: 3, activation: softmax}"), "it is `softmax`"},
      {model("Linear: 8"), "did you mean `dense`?"},
      {model("MaxPool2d: 2"), "did you mean `max_pool`?"},
      {model("softmax"), "gpurun adds the output layer"},
      {model("dropout: 1"), "from 0 to below 1"},
      {model("relu: 3"), "write its name alone"},
      {model("dense:\n   units: 3"), "indent its options further"},
      {model("residual: []"), "has no layers"},
      {model("residual: [{dense: 0}]"), "`model.layers.0.residual.layers.0.dense.units` must be"},
      {model(nested), "nested more than 8 deep"},
  });
}

}  // namespace
}  // namespace gpurun
