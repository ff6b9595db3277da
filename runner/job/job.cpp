#include "runner/job/job.h"

#include <fmt/core.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "common/schema/emit.h"
#include "common/schema/parse.h"
#include "common/schema/paths.h"
#include "common/schema/scalars.h"
#include "common/schema/section.h"
#include "common/schema/set.h"
#include "common/schema/suggest.h"
#include "common/spec/sections.h"
#include "runner/job/job_text.h"
#include "runner/job/sections.h"
#include "runner/job/slurm_section.h"
#include "runner/job/stored_job.h"
#include "runner/job/sweep_section.h"
#include "trainer/layers/layer_schema.h"

namespace gpurun {
namespace {

using namespace schema;

constexpr std::int64_t kVersion = 1;
constexpr std::size_t kLongestName = 255;

Type<Job> version() {
  const Type<std::int64_t> number = whole(kVersion, kVersion);
  TypeDoc doc = number.doc;
  doc.remedy = "a file of a later version needs a later gpurun";
  return {doc,
          [number](const Node& node, Job& /*job*/, Reader& reader) {
            std::int64_t value = 0;
            return number.read(node, value, reader);
          },
          [number](const Job& /*job*/) { return number.write(kVersion); }};
}

Type<std::string> name() {
  return label(
      "a name for one folder", [](const Node& node) { return is_folder_name(node.text); },
      "use up to 255 bytes and no /; `output` puts the run in a folder you choose");
}

Type<std::filesystem::path> output() {
  Type<std::filesystem::path> type = word_or_path("auto");
  type.write = [](const std::filesystem::path& /*folder*/) { return Node{}; };
  return type;
}

Type<Job> environment() {
  Type<std::string> value = label("text");
  value.read = [](const Node& node, std::string& text, Reader& reader) {
    if (node.is_list() || node.is_map()) return false;
    if (!is_variable_name(node.key)) {
      reader.report(node.key_where, fmt::format("{} cannot name a variable", quote(node.key)),
                    "use letters, digits and _, with no digit first");
    }
    text = expand(node, reader).value_or("");
    return true;
  };
  const auto variables = map_of(value, "a map from variable to value");
  return {variables.doc,
          [variables](const Node& node, Job& job, Reader& reader) {
            for (const Node& item : node.items) {
              if (!item.displaced) job.env_as_written[item.key] = item.text;
            }
            return variables.read(node, job.env, reader);
          },
          [variables](const Job& job) { return variables.write(job.env_as_written); }};
}

void check_job(const Job& job, Reader& reader) {
  if (!reader.given("data")) return;
  const DataSpec& data = job.experiment.data;
  if (!data.train.given()) {
    reader.report(reader.place("data.train"), "`data.train` is an empty list",
                  "name the data to learn from");
  }
  const bool validates = data.validation.source.given() || data.validation.fraction > 0;
  if (job.experiment.train.early_stopping && !validates) {
    reader.report(reader.place("train.early_stopping"),
                  "`train.early_stopping` watches the validation loss, and there are no "
                  "validation rows",
                  "remove it, or set `data.validation`");
  }
}

/// A misspelling of either key has its own report.
void require_work(const Node& document, Reader& reader) {
  const auto is_work = [](const Node& item) {
    return item.key == "data" || item.key == "command" ||
           !nearest_name(item.key, {"data", "command"}).empty();
  };
  if (std::ranges::any_of(document.items, is_work)) return;
  reader.report(reader.place(), "`data` is missing",
                "add what to learn from, as in `data: {train: houses.csv, target: price}`, or "
                "your own program, as in `command: python train.py`");
}

const Type<Job>& job_type() {
  const std::string built_in = "a job without `command`";
  const auto is_built_in = [](const Job& job) { return !job.is_command(); };
  const auto part = [](auto field, const auto& type) {
    return member(&Job::experiment, member(field, type));
  };
  static const Type<Job> type =
      Section<Job>()
          .key("version", version(), "The version of the job file's format.")
          .key("name", &Job::name, name(), "Runs are kept in `runs/NAME`.")
          .by_default("the file's name without its ending")
          .key("output", &Job::output, output(),
               "The folder of this one run: new, empty, or holding the run to resume.")
          .by_default("`runs/NAME/001`, `002`, ...")
          .key("env", environment(), "Environment variables for the workers.")
          .by_default("none")
          .key("command", member(&Job::command, member(&CommandSpec::words, command_type())),
               "Your own program, in place of `data`. It is split as a shell would, and run "
               "without one.")
          .by_default("none")
          .key("notify", &Job::notify, unless_empty(command_type()),
               "A program to run when the run ends, written as `command` is.")
          .by_default("none")
          .key("workdir", member(&Job::command, member(&CommandSpec::workdir, path())),
               "The folder that those programs start in.")
          .by_default("the job file's folder")
          .only("a job with `command` or `notify`",
                [](const Job& job) { return job.is_command() || !job.notify.empty(); })
          .key("data", part(&Experiment::data, data_section()),
               "What to learn from, as in `data: {train: houses.csv, target: price}`.")
          .by_default("none")
          .only(built_in, is_built_in)
          .key("model", part(&Experiment::model, model_section()), "The network.")
          .only(built_in, is_built_in)
          .key("train", part(&Experiment::train, train_section()),
               "How the network learns. A pretrained model has defaults of its own.")
          .only(built_in, is_built_in)
          .key("resources", &Job::resources, resources_section(), "The hardware to use.")
          .key("checkpoint", &Job::checkpoint, checkpoint_section(),
               "How the run is saved for resuming.")
          .only(built_in, is_built_in)
          .key("recovery", &Job::recovery, recovery_section(),
               "What to do when a run crashes, hangs or is stopped.")
          .key("slurm", &Job::slurm, slurm_section(), "What `gpurun submit` asks Slurm for.")
          .key("sweep", sweep_section(),
               "Runs a trial for every combination of these values, or for each map of a list, "
               "spread over the devices.")
          .by_default("none")
          .check(check_job)
          .check([](Job& job, Reader& reader) { leave_defaults_open(job.experiment, reader); })
          .check(complete_command)
          .type();
  return type;
}

std::filesystem::path folder_of(const std::filesystem::path& file) {
  std::error_code error;
  auto folder =
      std::filesystem::canonical(file.has_parent_path() ? file.parent_path() : ".", error);
  if (!error) return folder;
  throw Error({Fault::invalid_job, file.string(), "cannot find its folder: " + error.message(),
               "check the path"});
}

Job read_job(const Node& document, const std::filesystem::path& path, Reader& reader) {
  Job job{.name = is_folder_name(path.stem().native()) ? path.stem().string() : "job"};
  job_type().read_as("", document, job, reader);
  require_work(document, reader);
  reader.finish();
  job.experiment.places = {.file = path.string(), .by_key = reader.places()};
  return with_folds(std::move(job));
}

}  // namespace

bool is_folder_name(std::string_view name) {
  const auto forbidden = [](unsigned char c) { return c < ' ' || c == 0x7F || c == '/'; };
  return !name.empty() && name.size() <= kLongestName && name != "." && name != ".." &&
         std::ranges::none_of(name, forbidden);
}

Job load_job(const std::filesystem::path& path, const std::vector<std::string>& sets) {
  Node document = parse(read_job_text(path), {.name = path.string()});
  if (!document.is_map() && !document.is_null()) {
    throw Error({Fault::invalid_job, document.where,
                 "this is not a job file: it holds no `key: value` lines",
                 "a job file can be as short as `data: {train: houses.csv, target: price}`"});
  }
  Reader reader(folder_of(path));
  for (const std::string& argument : sets) {
    try {
      apply_set(document, argument);
    } catch (const Error& error) {
      reader.report(error.diagnoses().front());
    }
  }
  restore_env(document, path);
  if (!has_sweep(document)) return read_job(document, path, reader);
  reader.finish();
  return read_sweep(document, [&](const Node& trial) {
    Reader own(reader.folder());
    return read_job(trial, path, own);
  });
}

Node job_document(const Job& job) {
  if (job.sweep && !job.sweep->of_folds) return write_sweep(*job.sweep, job_document);
  Job whole = job;
  if (job.sweep) whole.experiment.data.validation.fold = 0;
  return job_type().write(whole);
}

std::string write_job(const Job& job) { return to_yaml(job_document(job)); }

std::string job_json_schema() {
  const std::string text = fmt::format(
      R"({{"$schema": "http://json-schema.org/draft-07/schema#", "title": "gpurun job", {}, )"
      R"("definitions": {{"layers": {{{}}}}}}})",
      job_type().doc.schema, layer_list().doc.schema);
  return to_indented_json(parse(text, {.name = "the JSON Schema"}));
}

std::string job_reference_markdown() { return reference_markdown(job_type().doc); }

}  // namespace gpurun
