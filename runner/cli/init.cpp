#include <fcntl.h>
#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <string>

#include "common/core/descriptor.h"
#include "common/core/error.h"
#include "common/core/random.h"
#include "common/spec/sections.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/cli/commands.h"
#include "runner/cli/init/data_guess.h"
#include "runner/cli/init/job_template.h"
#include "runner/job/data_overrides.h"
#include "runner/job/sweep_section.h"
#include "runner/workload/prepare_data.h"
#include "trainer/data/refuse.h"
#include "trainer/pretrained/hub/model_files.h"
#include "trainer/pretrained/pretrained_network.h"

namespace gpurun {
namespace {

constexpr const char* kSampleTarget = "fruit";

struct Fruit {
  const char* name;
  float grams;
  float length;  ///< Over its width.
  float sugar;   ///< In percent.
  std::array<const char*, 3> colours;
};

constexpr std::array kFruits = {Fruit{"apple", 160, 0.95F, 11, {"red", "green", "yellow"}},
                                Fruit{"lemon", 110, 1.3F, 4, {"yellow", "yellow", "green"}},
                                Fruit{"pear", 175, 1.3F, 10, {"green", "green", "yellow"}}};
constexpr std::size_t kSampleTableRows = 600;

/// A small made-up CSV table, always the same, with numbers, gaps and a category.
std::string sample_table() {
  Random random(0, RandomStream::weights, 0);
  std::string text = fmt::format("grams,elongation,sugar,colour,{}\n", kSampleTarget);
  for (std::size_t row = 0; row < kSampleTableRows; ++row) {
    const Fruit& fruit = kFruits.at(random.below(3));
    const float grams = fruit.grams * (1 + 0.15F * random.normal());
    const float length = fruit.length + 0.1F * random.normal();
    const float sugar = fruit.sugar * (1 + 0.15F * random.normal());
    const bool measured = random.uniform() > 0.05F;
    text += fmt::format("{:.0f},{:.2f},{},{},{}\n", grams, length,
                        measured ? fmt::format("{:.1f}", sugar) : "",
                        fruit.colours.at(random.below(3)), fruit.name);
  }
  return text;
}

namespace fs = std::filesystem;

bool is_taken(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

[[noreturn]] void refuse_overwriting(const fs::path& path) {
  refuse_key(path.string(), "this file exists, and gpurun overwrites nothing",
             "name another with -o FILE, or remove it");
}

void create(const fs::path& path, std::string_view text) {
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file && errno == EEXIST) refuse_overwriting(path);
  if (!file) throw_errno(path.string(), "create the file", Fault::invalid_job);
  try {
    write_all(file.get(), text, path.string());
  } catch (const Error&) {
    ::unlink(path.c_str());
    throw;
  }
}

fs::path write_sample(const fs::path& folder) {
  fs::path path = folder / "sample.csv";
  for (int number = 2; is_taken(path); ++number) {
    path = folder / fmt::format("sample-{}.csv", number);
  }
  create(path, sample_table());
  return path;
}

/// Checks the guess as a run would. Files that were only guessed to belong to the data are dropped
/// if they do not fit it, as a competition's test file without targets does not.
TrainingSetup check(DataGuess& guess, const ModelSpec& model, Console& console) {
  const auto setup_of = [&](const DataSpec& spec) {
    Job job{.experiment = {.data = spec, .model = model}};
    schema::Reader no_keys;
    leave_defaults_open(job.experiment, no_keys);
    return prepare_training_setup(with_folds(std::move(job)), console);
  };
  DataSpec& spec = guess.spec;
  const auto recurs_without_test = [&](const Diagnosis& found) {
    DataSpec without = spec;
    without.test = {};
    try {
      static_cast<void>(setup_of(without));
      return false;
    } catch (const Error& again) {
      return again.diagnoses().front().where == found.where &&
             again.diagnoses().front().cause == found.cause;
    }
  };
  while (true) {
    try {
      return setup_of(spec);
    } catch (const Error& error) {
      const Diagnosis& found = error.diagnoses().front();
      bool test = guess.test_is_guessed && spec.test.given();
      const bool validation = guess.validation_is_guessed && spec.validation.source.given();
      if (!test && !validation) throw;
      if (test && validation) test = !recurs_without_test(found);
      SourceSpec& source = test ? spec.test : spec.validation.source;
      const fs::path file = source.files.empty() ? source.inputs : source.files.front();
      guess.remarks.push_back(
          fmt::format("{} is not used: {}.", display_path(file).string(), found.cause));
      if (test) guess.unscored = file;
      source = {};
    }
  }
}

/// Its data has no target and no columns to guess.
bool is_of_language(const DataSpec& given, const ModelSpec& model) {
  if (given.task || model.pretrained.empty()) return given.task == Task::language_model;
  ModelFiles files(model.pretrained);
  const MappedFile config(files.get("config.json"), Fault::invalid_data);
  return pretrained_input({.source = model.pretrained, .config = std::string(config.text())})
      .causal;
}

std::string next_commands(const fs::path& job, const DataGuess& guess, bool generates) {
  const SourceSpec& source = guess.spec.test.given() ? guess.spec.test : guess.spec.train;
  fs::path input = source.files.empty() ? source.inputs : source.files.front();
  if (!guess.unscored.empty()) input = guess.unscored;
  const std::string program = shell_quote(::program_invocation_name);
  const std::string file = shell_quote(job.string());
  const fs::path run = "runs" / job.stem() / "latest";
  const std::vector<std::string> use =
      generates ? std::vector<std::string>{fmt::format("{} generate {}", program,
                                                       shell_quote(run.string())),
                                           "# writes text"}
                : std::vector<std::string>{
                      fmt::format("{} predict {} {}", program, shell_quote(run.string()),
                                  shell_quote(display_path(input).string())),
                      "# or any new data"};
  return format_table({{fmt::format("{} plan {}", program, file), "# shows what it would do"},
                       {fmt::format("{} run {}", program, file), "# trains"},
                       use},
                      "ll");
}

}  // namespace

int init_command(const InitArguments& arguments, Console& console) {
  const fs::path job = arguments.file;
  if (!job.has_filename()) refuse_key("-o", "this names no file", "name one, such as job.yaml");
  if (is_taken(job)) refuse_overwriting(job);
  const fs::path folder = fs::absolute(job).parent_path();
  if (::access(folder.c_str(), W_OK) != 0) {
    throw_errno(job.string(), "create the file", Fault::invalid_job);
  }
  std::vector<std::string> sets = arguments.sets;
  const ModelSpec model = take_model_overrides(sets);
  const DataSpec given = read_data_overrides(sets);

  std::string said;
  fs::path data = arguments.data;
  std::vector<std::string> targets = arguments.targets;
  if (data.empty()) {
    data = write_sample(job.parent_path());
    targets = {kSampleTarget};
    said = fmt::format("Wrote {}, a made-up table to try gpurun on.\n", escape(data.string()));
  }
  const bool of_language = targets.empty() && is_of_language(given, model);
  DataGuess guess = of_language ? DataGuess{given} : guess_data(data, targets, given);
  if (of_language) guess.spec.train.files = {fs::absolute(data)};
  const TrainingSetup setup = check(guess, model, console);
  create(job, job_template(guess, model, setup, folder));

  for (const Notice& warning : setup.warnings) console.warn(warning);
  said += fmt::format("Wrote {}, which {}.\n", escape(job.string()), escape(describe_task(setup)));
  for (const std::string& remark : guess.remarks) said += escape(remark) + '\n';
  print_result(said + "Next:\n" + next_commands(job, guess, of_language));
  return 0;
}

}  // namespace gpurun
