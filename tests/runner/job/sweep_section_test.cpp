#include "runner/job/job.h"
#include "tests/runner/job/job_folder.h"

namespace gpurun {
namespace {

using Names = std::vector<std::string>;
using SweepSection = JobFolder;

const std::string kStart = "data: {train: a.csv}\n";

TEST_F(SweepSection, AGridIsEveryCombinationWithTheLastKeyFastest) {
  const Job job = load(kStart +
                       "train: {epochs: 7, seed: 9}\n"
                       "sweep: {train.learning_rate: [1e-3, 0.5], train: {seed: [1, 2, 3]}}");
  ASSERT_TRUE(job.sweep);
  EXPECT_EQ(job.sweep->keys, (Names{"train.learning_rate", "train.seed"}));
  ASSERT_EQ(job.sweep->trials.size(), 6);
  const SweepTrial& fifth = job.sweep->trials[4];
  EXPECT_EQ(fifth.values, (Names{"0.5", "2"}));
  EXPECT_EQ(fifth.job.experiment.train.learning_rate, 0.5);
  EXPECT_EQ(fifth.job.experiment.train.seed, 2);
  EXPECT_EQ(fifth.job.experiment.train.epochs, 7);
  EXPECT_FALSE(fifth.job.sweep);
}

TEST_F(SweepSection, AListNamesItsTrials) {
  const Job job = load(kStart + "sweep: [{train.seed: 1}, {}, {env.MODE: fast}]");
  EXPECT_EQ(job.sweep->keys, (Names{"train.seed", "env.MODE"}));
  EXPECT_EQ(job.sweep->trials.at(1).values, (Names{"", ""}));
  EXPECT_EQ(job.sweep->trials.at(2).job.env.at("MODE"), "fast");
}

TEST_F(SweepSection, SetReplacesAListOrTheWholeSweep) {
  const std::string text = kStart + "sweep: {train.seed: [1, 2]}";
  EXPECT_EQ(load(text, {"sweep.train.seed=[4, 5, 6]"}).sweep->trials.size(), 3);
  EXPECT_EQ(load(text, {"sweep.train.epochs=[4, 5]"}).sweep->trials.size(), 4);
  EXPECT_EQ(load(text, {"sweep=none", "train.seed=8"}).experiment.train.seed, 8);
  expect_refusal("--set train.seed=8: `train.seed` is swept",
                 [&] { load(text, {"train.seed=8"}); });
}

TEST_F(SweepSection, MistakesAreReportedAtTheirPlace) {
  const std::pair<std::string, std::string> cases[] = {
      {"train.learning_rat: [1, 2]", "job.yaml:3:3: unknown key `learning_rat` in `train`"},
      {"trian.seed: [1, 2]", "job.yaml:3:3: unknown key `trian`"},
      {"train.seed: [1, many]", "job.yaml:3:19: `train.seed` must be"},
      {"train.seed: 1", "job.yaml:3:15: `train.seed` in `sweep` must be a list"},
      {"train.seed: []", "job.yaml:3:15: `train.seed` in `sweep` must be a list"},
      {"train.seed: [1, 1]", "job.yaml:3:19: `train.seed` has the value 1 twice"},
      {"train..seed: [1]", "job.yaml:3:3: `train..seed` is no key"},
      {"resources.gpus: [1, 2]", "job.yaml:3:3: `resources.gpus` cannot be swept"},
      {"train.seed: [1]\n  train: {seed: [2]}", "job.yaml:4:11: `train.seed` is swept twice"},
      {"- 3", "job.yaml:3:5: each trial"},
      {"{}", "`sweep` is empty"},
      {"some", "job.yaml:3:3: `sweep` must be a map"},
      {"train.seed: [1]\nresources: {device: fastest}", "job.yaml:4:21: `fastest`"},
      {"{env.A: &ten [0,1,2,3,4,5,6,7,8,9], env.B: *ten, env.C: *ten, env.D: [0, 1]}",
       "2000 combinations"}};
  for (const auto& one : cases) {
    expect_refusal(one.second, [&] { load(kStart + "sweep:\n  " + one.first); });
  }
}

TEST_F(SweepSection, AMistakeThatAllTrialsShareIsListedOnce) {
  try {
    load(kStart + "train: {epocs: 3}\nsweep: {train.seed: [1, 2, x], train.batch_size: [8, 16]}");
    ADD_FAILURE() << "it was accepted";
  } catch (const Error& error) {
    EXPECT_EQ(error.diagnoses().size(), 2) << error.what();
  }
}

TEST_F(SweepSection, ItsResolvedTextGivesTheSameTrialsFromAnotherFolder) {
  const Job job = load(
      "data: {validation: 0.2}\n"
      "model: {layers: [{conv1d: {filters: 4, kernel: 3}}, {max_pool: 2}, flatten]}\n"
      "sweep:\n"
      "  data.train: [a.csv, more/b.csv]\n"
      "  data.validation.by: [random, last]\n"
      "  train.optimizer.name: [sgd, adam]\n"
      "  model.layers.1.size: [2, 3]\n");
  EXPECT_EQ(job.sweep->trials.back().job.experiment.data.train.files.at(0), folder / "more/b.csv");
  std::filesystem::create_directory(folder / "elsewhere");
  const Job again = load(write_job(job), {}, "elsewhere/copy.yaml");
  ASSERT_EQ(again.sweep->trials.size(), 16);
  for (std::size_t i = 0; i < 16; ++i) {
    EXPECT_EQ(write_job(again.sweep->trials[i].job), write_job(job.sweep->trials[i].job));
  }
}

}  // namespace
}  // namespace gpurun
