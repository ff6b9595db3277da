#include "common/core/files.h"
#include "tests/runner/job/job_folder.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Names = std::vector<std::string>;
using JobFile = JobFolder;

std::string job_with(const std::string& lines) { return "data: {train: a.csv}\n" + lines; }

std::string project_file(const std::string& name) {
  return std::string(MappedFile(fs::path(GPURUN_SOURCE_DIR) / name, Fault::system).text());
}

TEST_F(JobFile, TheShortestGetsEveryDefault) {
  const Job job = load("data: {train: houses.csv, target: price}", {}, "prices.v2.yaml");
  EXPECT_EQ(job.name, "prices.v2");
  EXPECT_TRUE(job.output.empty());
  EXPECT_EQ(job.experiment.data.train.files, std::vector{folder / "houses.csv"});
  EXPECT_EQ(job.experiment.train.batch_size, 128);
  EXPECT_FALSE(job.resources.workers);
  EXPECT_EQ(job.recovery.stall_timeout, 60s);
  EXPECT_EQ(job.recovery.grace, 30s);
  EXPECT_EQ(load(job_with(""), {}, "...yaml").name, "job");
}

TEST_F(JobFile, RelativePathsStartAtItsRealFolderAndInSetAtTheCurrentOne) {
  fs::create_directories(folder / "project/jobs");
  fs::create_directory_symlink("project/jobs", folder / "link");
  const Job job =
      load("data: {train: ../data/./a.csv}\noutput: out/", {"data.test=b.csv"}, "link/job.yaml");
  EXPECT_EQ(job.experiment.data.train.files.at(0), folder / "project/data/a.csv");
  EXPECT_EQ(job.output, folder / "project/jobs/out");
  EXPECT_EQ(job.experiment.data.test.files.at(0), fs::current_path() / "b.csv");
}

TEST_F(JobFile, DurationsNeedAUnitOrThreeParts) {
  const std::pair<std::string, std::chrono::milliseconds> cases[] = {{"90s", 90s},
                                                                     {"5m", 5min},
                                                                     {"2h", 2h},
                                                                     {"1h 30m", 90min},
                                                                     {"0s", 0s},
                                                                     {"1.5s", 1500ms},
                                                                     {"250ms", 250ms},
                                                                     {"2d", 48h},
                                                                     {"12:30:00", 12h + 30min},
                                                                     {"1-02:00:05", 26h + 5s}};
  for (const auto& [text, time] : cases) {
    EXPECT_EQ(load(job_with("recovery: {grace: " + text + "}")).recovery.grace, time) << text;
  }
  for (const std::string text : {"30", "12:30", "1-12", "1:60:00", "1:2:3:4", "-5s", "s", "8d"}) {
    expect_refusal("must be a duration", [&] { load(job_with("recovery:\n grace: " + text)); });
  }
  EXPECT_FALSE(load(job_with("recovery: {stall_timeout: none}")).recovery.stall_timeout);
}

TEST_F(JobFile, SizesAreBinaryUnlessTheyEndInKbMbGbOrTb) {
  const std::pair<std::string, std::int64_t> cases[] = {{"512M", 512 << 20}, {"8GiB", 8LL << 30},
                                                        {"1.5 g", 3 << 29},  {"2MB", 2'000'000},
                                                        {"4096", 4096},      {"7B", 7}};
  for (const auto& [text, bytes] : cases) {
    EXPECT_EQ(load(job_with("resources: {memory: " + text + "}")).resources.memory, bytes) << text;
  }
  for (const std::string text : {"0", "-1G", "G", "50%", "1G1M", "99999999999T"}) {
    expect_refusal("a size", [&] { load(job_with("resources:\n memory: " + text)); });
  }
}

TEST_F(JobFile, EnvIsExpandedForWorkersAndKeptAsWrittenForTheRunFolder) {
  ::setenv("JOB_TOKEN", "secret", 1);
  const Job job = load(job_with("env:\n  A: ${JOB_TOKEN}/x\n  B: 01\n  C:\noutput: out"));
  EXPECT_EQ(job.env,
            (std::map<std::string, std::string>{{"A", "secret/x"}, {"B", "01"}, {"C", ""}}));
  const std::string resolved = write_job(job);
  EXPECT_EQ(resolved.find("secret"), std::string::npos);
  EXPECT_EQ(load(resolved).env, job.env);
  EXPECT_TRUE(load(resolved).output.empty());
}

TEST_F(JobFile, BadJobsAreRefused) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "job.yaml: `data` is missing"},
      {"a,b\n1,2\n", "this is not a job file"},
      {"data: {train: []}", "`data.train` is an empty list"},
      {job_with("version: 2"), "needs a later gpurun"},
      {job_with("name: ../up"), "a name for one folder"},
      {job_with("name: .."), "a name for one folder"},
      {job_with("name: " + std::string(256, 'x')), "a name for one folder"},
      {job_with("env: {A=B: 1}"), "cannot name a variable"},
      {job_with("env: {A: $JOB_UNSET}"), "`env.A` uses the variable JOB_UNSET"},
      {job_with("resources: {workers: 0}"), "job.yaml:2:22: `resources.workers` must be"},
      {"data: {train: a, validation: none}\ntrain: {early_stopping: 3}", "no validation rows"},
      {std::string((4U << 20U) + 1, '#'), "too large for a job file"},
      {"\x1f\x8b\x08\x81", "this is not text"},
  };
  for (const auto& c : cases) expect_refusal(c.second, [&] { load(c.first); });
  expect_refusal("No such file", [&] { static_cast<void>(load_job(folder / "absent.yaml")); });
  expect_refusal("is a folder", [&] { static_cast<void>(load_job(folder)); });
}

TEST_F(JobFile, ReadsTheSameWhicheverEditorSavedIt) {
  const auto utf16 = [](std::u16string_view text, bool big_endian) {
    std::string bytes;
    for (const char16_t unit : text) {
      bytes += static_cast<char>(big_endian ? unit >> 8U : unit);
      bytes += static_cast<char>(big_endian ? unit : unit >> 8U);
    }
    return bytes;
  };
  const std::u16string wide = u"data:\r\n  train: a\r\n  target: Größe\r\n";
  const std::string texts[] = {"\uFEFFdata:\n  train: a\n  target: Größe",
                               "data:\r\n  train: a\r\n  target: Größe\r\n",
                               "data:\r  train: a\r  target: Größe\r",
                               utf16(u"\uFEFF" + wide, false), utf16(u"\uFEFF" + wide, true)};
  expect_refusal("job.yaml:3: this is not text in UTF-8",
                 [&] { load("data:\n  train: a\n  target: Gr\366\337e\n"); });
  expect_refusal("job.yaml:1: this is not text in UTF-8", [&] { load(utf16(wide, false)); });
  for (const std::string& text : texts) {
    const Experiment experiment = load(text).experiment;
    EXPECT_EQ(experiment.data.target, Names{"Größe"});
    EXPECT_TRUE(experiment.places.of("data.target").ends_with("job.yaml:3:11"));
  }
  const Job json = load(R"({"data": {"train": "a", "target": ["\ud83d\ude00", "\\ud83d\u00e9"]}})");
  EXPECT_EQ(json.experiment.data.target, (Names{"😀", "\\ud83dé"}));
}

TEST_F(JobFile, SetEqualsWritingTheValueInTheFile) {
  const auto layers = [](const std::string& list) { return "model: {layers: [" + list + "]}"; };
  const struct {
    std::string before;
    Names sets;
    std::string after;
  } cases[] = {
      {"", {"train.epochs=2", "train.epochs=3"}, "train: {epochs: 3}"},
      {"train: {epochs: nonsense}", {"train.epochs=3"}, "train: {epochs: 3}"},
      {"train: {epochs: 2}", {"train={seed: 1}"}, "train: {seed: 1}"},
      {"train: {optimizer: sgd}",
       {"train.optimizer.momentum=0.9"},
       "train: {optimizer: {name: sgd, momentum: 0.9}}"},
      {"train: {optimizer: sgd}", {"train.optimizer.name=adamw"}, "train: {optimizer: adamw}"},
      {"train: {class_weights: balanced}",
       {R"(train.class_weights."<=50K."=2)", "train.class_weights.0=3"},
       "train: {class_weights: {<=50K.: 2, 0: 3}}"},
      {"", {"env.A=x=y", "env.B=", "env.C=*", "env.D=,"}, "env: {A: x=y, B: '', C: '*', D: ','}"},
      {layers("dense: 4"), {"model.layers.0.units=8"}, layers("dense: 8")},
      {layers("dense: 4"),
       {"model.layers[0].dense.bias=false"},
       layers("dense: {units: 4, bias: false}")},
      {layers("dense: 4"), {"model.layers.0.dense=8"}, layers("dense: 8")},
      {layers("dropout"), {"model.layers.0.rate=0.1"}, layers("dropout: 0.1")},
      {layers("relu"), {"model.layers.0=tanh", "model.layers.1=gelu"}, layers("tanh, gelu")},
      {layers("residual: [dense: 4]"),
       {"model.layers.0.layers.0.units=8", "model.layers.0.activation=relu"},
       layers("residual: {layers: [dense: 8], activation: relu}")},
      {layers("&a {dense: 4}, *a"), {"model.layers.0.units=8"}, layers("dense: 8, dense: 4")},
  };
  for (const auto& c : cases) {
    EXPECT_EQ(write_job(load(job_with(c.before), c.sets)), write_job(load(job_with(c.after))));
  }
  const DataSpec data = load("data: {train: a, validation: 0.3, missing: [-1]}",
                             {"data.validation.by=last", "data.missing.age=0", "data.delimiter=|",
                              "data.ignore=*_id"})
                            .experiment.data;
  EXPECT_EQ(data.validation.fraction, 0.3);
  EXPECT_EQ(data.missing, Names{"-1"});
  EXPECT_EQ(data.missing_by_column.at("age"), Names{"0"});
  EXPECT_EQ(data.delimiter, '|');
  EXPECT_EQ(data.ignore, Names{"*_id"});
}

TEST_F(JobFile, AMistakeInSetNamesTheArgument) {
  const std::pair<std::string, std::string> cases[] = {
      {"train.epochs", "this is not KEY=VALUE"},
      {"train..epochs=1", "this is not KEY=VALUE"},
      {"train.epoch=1", "unknown key `epoch` in `train`"},
      {"train.epochs=", "`train.epochs` must be"},
      {"train.epochs.x=1", "`train.epochs` must be"},
      {"data.ignore=[a", "a comma or a closing bracket"},
      {"model.layers.2.units=1", "there is no position 2 in a list of 1"},
      {"model.layers.0.rate=0.1", "unknown key `rate` in `model.layers.0.dense`"},
  };
  for (const auto& c : cases) {
    expect_refusal("--set " + c.first + ": " + c.second,
                   [&] { load(job_with("model: {layers: [dense: 4]}"), {c.first}); });
  }
  expect_refusal("job.yaml:2:12: `resources` must be a map",
                 [&] { load(job_with("resources: cpu"), {"resources.workers=2"}); });
  EXPECT_EQ(load(job_with(""), {"resources.memory=1M"}).experiment.places.of("resources.memory"),
            "--set resources.memory=1M");
}

class Examples : public JobFolder {
 protected:
  /// It must load, and so must its resolved form, to the same job.
  Job load_example(const fs::path& file) {
    Job job = load_job(file);
    const std::string resolved = write_job(job);
    EXPECT_EQ(write_job(load(resolved)), resolved);
    return job;
  }

  std::vector<Job> load_all(const fs::path& examples) {
    std::vector<Job> jobs;
    for (const auto& entry : fs::directory_iterator(examples)) {
      if (entry.path().extension() == ".yaml") jobs.push_back(load_example(entry.path()));
    }
    return jobs;
  }
};

TEST_F(Examples, InConfigsLoadAndFindTheirSampleData) {
  const fs::path configs = fs::canonical(fs::path(GPURUN_SOURCE_DIR) / "configs");
  const std::vector<Job> jobs = load_all(configs);
  EXPECT_FALSE(jobs.empty());
  for (const Job& job : jobs) {
    const SourceSpec& source = job.experiment.data.train;
    const fs::path file = source.files.empty() ? source.inputs : source.files.front();
    EXPECT_TRUE(!file.string().starts_with(configs.string()) || fs::exists(file)) << file;
  }
}

TEST_F(Examples, BesideTheCheckoutLoad) {
  const fs::path jobs = fs::path(GPURUN_SOURCE_DIR) / "../shared/jobs";
  if (!fs::exists(jobs)) GTEST_SKIP() << "there is no ../shared/jobs beside the checkout";
  // The others there are for features that gpurun does not have yet.
  for (const std::string name :
       {"adult", "bike", "char-cnn", "housing", "lenet", "resnet", "reviews", "wide"}) {
    EXPECT_EQ(load_example(jobs / (name + ".yaml")).name, name);
  }
}

TEST(Manual, EndsWithTheReferenceThatTheSchemaGives) {
  const std::string page = project_file("docs/job-file.md");
  EXPECT_EQ(page.substr(page.find("### Top level")), job_reference_markdown())
      << "replace the end of the page with the output of `gpurun schema --markdown`";
}

TEST(Manual, HoldsTheJsonSchemaThatTheSchemaGives) {
  EXPECT_EQ(project_file("docs/job.schema.json"), job_json_schema())
      << "run `gpurun schema > docs/job.schema.json`";
}

}  // namespace
}  // namespace gpurun
