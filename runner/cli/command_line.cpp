#include <CLI/CLI.hpp>
#include <algorithm>
#include <memory>

#include "common/core/paths.h"
#include "common/core/version.h"
#include "common/text/formatting.h"
#include "runner/agent/agent.h"
#include "runner/cli/commands.h"
#include "runner/cli/help/usage.h"
#include "runner/cli/launch_flags.h"
#include "runner/job/job.h"
#include "runner/launch/outer_launcher.h"
#include "runner/launch/process_spec.h"

namespace gpurun {
namespace {

constexpr const char* kFooter =
    R"(`gpurun JOB` is short for `gpurun run JOB`. The shortest job file is:

  data: {train: houses.csv, target: price}

Exit codes: 0 finished, 1 the run failed, 2 bad usage, job or data,
3 the resources asked for are not there, 128+N stopped by signal N.)";

[[noreturn]] void refuse_usage(std::string cause, std::string remedy) {
  throw Error(
      {.fault = Fault::invalid_job, .cause = std::move(cause), .remedy = std::move(remedy)});
}

/// CLI11 would list beside an option those that it needs or excludes. Its errors say that well
/// enough.
class HelpFormatter final : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string text = Formatter::make_option_opts(option);
    return text.substr(0, std::min(text.find(" Needs:"), text.find(" Excludes:")));
  }
};

constexpr const char* kModelHelp = "A run folder, `latest`, or a model.safetensors";
constexpr const char* kQuietHelp = "Show only results, fallbacks and problems";

/// A positional one, whose name says what it is.
template <typename Value>
CLI::Option* add_argument(CLI::App* command, const char* name, Value& value, const char* help) {
  return command->add_option(name, value, help)->type_name("");
}

/// An option that takes one value each time that it is given.
CLI::Option* add_repeatable(CLI::App* command, const char* name, const char* value_name,
                            std::vector<std::string>& values, const char* help) {
  return command->add_option(name, values, help)->type_name(value_name)->allow_extra_args(false);
}

CLI::Option* add_choice(CLI::App* command, const char* name, const std::vector<std::string>& words,
                        std::string& value, const char* help) {
  return add_argument(command, name, value, help)
      ->check(CLI::IsMember(words))
      ->option_text(joined(words, "|"));
}

void add_job_options(CLI::App* command, JobArguments& job) {
  const auto set_file = [&job](const std::string& file) { job.file = file; };
  command->add_option_function<std::string>("JOB", set_file, "The job file, in YAML")
      ->required()
      ->type_name("");
  add_repeatable(command, "--set", "KEY=VALUE", job.sets,
                 "Override a key, as in train.epochs=3; VALUE is YAML");
}

/// The job, and which run folder it gets.
void add_run_options(CLI::App* command, RunArguments& run) {
  add_job_options(command, run.job);
  const auto set_output = [&run](const std::string& folder) {
    if (folder.empty()) refuse_usage("--output is empty", "name a folder, or leave the option out");
    run.output = folder;
  };
  command
      ->add_option_function<std::string>("--output", set_output,
                                         "Put the run in this folder, or resume the one there")
      ->type_name("DIR");
  CLI::Option* fresh = command->add_flag_callback(
      "--fresh", [&run] { run.mode = RunMode::fresh; },
      "Start a new run, whatever earlier runs there are");
  command
      ->add_flag_callback(
          "--resume", [&run] { run.mode = RunMode::resume; },
          "Never start a second run of this experiment")
      ->excludes(fresh);
}

CLI::App* add_run(CLI::App& app, RunArguments& run) {
  CLI::App* command = app.add_subcommand("run", "Check a job, plan it and train it");
  add_run_options(command, run);
  CLI::Option* quiet = command->add_flag("-q,--quiet", run.quiet, kQuietHelp);
  command->add_flag("-v,--verbose", run.verbose, "Also show every epoch and the workers' logs")
      ->excludes(quiet);
  command->add_flag("--profile", run.profile, "Time each operation; write a table and a trace");
  command->add_flag("-d,--detach", run.detach,
                    "Check the job, print the run folder, and leave it running");
  add_repeatable(command, "--or-gpu", "GPU", run.other_gpus, "For a sweep's trials")->group("");
  return command;
}

void add_model_options(CLI::App* command, ModelArguments& common) {
  add_argument(command, "MODEL", common.model, kModelHelp)->required();
  add_argument(command, "INPUT", common.inputs,
               "Tables, texts, images, folders of them, or arrays; - for standard input");
  add_choice(command, "--device", {"auto", "gpu", "cpu"}, common.device,
             "Where to compute; auto by default");
  add_repeatable(command, "--set", "KEY=VALUE", common.sets,
                 "Say how a table is written, as in data.delimiter=';'");
  command->add_flag("-q,--quiet", common.quiet, kQuietHelp);
}

CLI::App* add_predict(CLI::App& app, PredictArguments& predict) {
  CLI::App* command = app.add_subcommand("predict", "Apply a trained model to new data");
  add_model_options(command, predict.common);
  add_repeatable(command, "--text", "STRING", predict.texts,
                 "One text, in place of INPUT; repeatable")
      ->excludes("INPUT");
  add_choice(command, "--as", {"table", "lines", "whole"}, predict.form,
             "How a text model reads a file; detected by default")
      ->excludes("--text");
  command
      ->add_option_function<std::string>(
          "-o,--output", [&predict](const std::string& file) { predict.output = file; },
          "Write to this file, not to standard output")
      ->type_name("FILE");
  add_choice(command, "--format", {"csv", "tsv", "json", "jsonl"}, predict.format,
             "By default as FILE ends, or csv");
  add_repeatable(command, "--keep", "COLUMNS", predict.keep,
                 "Put these columns first, as in id,name; * matches");
  command->add_option("--name", predict.name, "The name of the prediction's column")
      ->type_name("COLUMN");
  command->add_flag("--no-probabilities", predict.no_probabilities, "Give only the class");
  command->add_flag("--exact", predict.exact,
                    "Put no apostrophe before what a spreadsheet would run");
  return command;
}

CLI::App* add_evaluate(CLI::App& app, EvaluateArguments& evaluate) {
  CLI::App* command = app.add_subcommand("evaluate", "Score a trained model on labelled data");
  add_model_options(command, evaluate.common);
  command->add_option("--targets", evaluate.targets, "The targets of an array")->type_name("FILE");
  command->add_flag("--json", evaluate.json, "Print the scores as JSON");
  return command;
}

CLI::App* add_generate(CLI::App& app, GenerateArguments& generate) {
  CLI::App* command = app.add_subcommand("generate", "Let a language model write or answer");
  add_argument(command, "MODEL", generate.common.model,
               "A run, or a published model's name or folder")
      ->required();
  command
      ->add_option_function<std::string>(
          "PROMPT", [&generate](const std::string& text) { generate.prompt = text; },
          "By default standard input; on a terminal, a chat")
      ->type_name("");
  const auto number = [&](const char* name, auto& value, const char* help, double least,
                          double most) {
    command->add_option(name, value, help)
        ->check(CLI::Range(least, most).description(""))
        ->type_name("N");
  };
  number("--max-tokens", generate.max_tokens, "The longest answer; 256 by default", 1, 1e9);
  number("--temperature", generate.temperature, "0 takes the likeliest token; 0.7 by default", 0,
         100);
  number("--top-p", generate.top_p, "Draw from this much probability; 0.9 by default", 1e-6, 1);
  number("--seed", generate.seed, "For other answers; 0 by default", 0, 1e18);
  command->add_flag("--raw", generate.raw, "Go on from the prompt, without the chat template");
  add_choice(command, "--device", {"auto", "gpu", "cpu"}, generate.common.device,
             "Where to compute; auto by default");
  command->add_flag("-q,--quiet", generate.common.quiet, kQuietHelp);
  return command;
}

CLI::App* add_init(CLI::App& app, InitArguments& init) {
  CLI::App* command = app.add_subcommand("init", "Write a job file that fits your data");
  add_argument(command, "DATA", init.data,
               "A table, an array or a folder; by default a made-up sample");
  add_repeatable(command, "--target,--targets", "COLUMN", init.targets,
                 "The column to predict, or an array's targets; guessed by default")
      ->needs("DATA");
  add_repeatable(command, "--set", "KEY=VALUE", init.sets,
                 "Set a key of `data` or `model`, as in model.pretrained=NAME");
  command->add_option("-o,--output", init.file, "The file to write; job.yaml by default")
      ->type_name("FILE");
  return command;
}

CLI::App* add_status(CLI::App& app, StatusArguments& status) {
  CLI::App* command = app.add_subcommand("status", "Show how far runs have come");
  add_argument(command, "RUN", status.run,
               "A run folder or a job's name; by default all under runs/");
  command->add_flag("--gpus", status.gpus, "Show who holds this host's GPUs, and who waits")
      ->excludes("RUN");
  command->add_flag("--json", status.json, "Print them as JSON");
  return command;
}

CLI::App* add_logs(CLI::App& app, LogsArguments& logs) {
  CLI::App* command = app.add_subcommand("logs", "Print what a run has said so far");
  add_argument(command, "RUN", logs.run, "A run folder, a job's name, or `latest`")->required();
  command->add_flag("-f,--follow", logs.follow, "Go on until the run ends, and exit with its code");
  command
      ->add_option_function<int>(
          "--rank", [&logs](int rank) { logs.rank = rank; }, "Print that worker's own output")
      ->type_name("N");
  return command;
}

CLI::App* add_export(CLI::App& app, ExportArguments& arguments) {
  CLI::App* command = app.add_subcommand("export", "Write a trained model for other programs");
  add_argument(command, "MODEL", arguments.model, kModelHelp)->required();
  command
      ->add_option("-o,--output", arguments.output,
                   "The file, ending in .onnx, or the folder to write")
      ->required()
      ->type_name("FILE");
  add_choice(command, "--format", {"onnx", "huggingface", "peft"}, arguments.format,
             "onnx by default; the others are for a fine-tuned model");
  return command;
}

OptionUsage usage_of(const CLI::Option& option) {
  OptionUsage usage{.help = option.get_description(),
                    .takes_value = option.get_items_expected_max() > 0,
                    .required = option.get_required(),
                    .repeats = option.get_items_expected_max() > 1};
  for (const std::string& name : option.get_snames()) usage.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) usage.names.push_back("--" + name);
  if (usage.names.empty()) usage.names = {option.get_name()};
  // "FILE", or with choices ":{csv,jsonl}"
  const std::string type = usage.takes_value ? option.get_type_name() : "";
  usage.value = type.substr(0, type.find(':'));
  if (const std::size_t open = type.find('{'); open != std::string::npos) {
    usage.choices = CLI::detail::split(type.substr(open + 1, type.find('}') - open - 1), ',');
  }
  return usage;
}

Usage usage_of(const CLI::App& app) {
  Usage usage{.help = app.get_description()};
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->get_name() == "launch") {
      usage.commands.push_back(launch_usage());
      continue;
    }
    CommandUsage& own =
        usage.commands.emplace_back(command->get_name(), command->get_description());
    for (const CLI::Option* option : command->get_options()) {
      if (option->get_group().empty()) continue;  // It is hidden from the help too.
      (option->nonpositional() ? own.options : own.arguments).push_back(usage_of(*option));
    }
  }
  return usage;
}

/// What `completion`, `man` or `schema` prints.
std::string document_for(const CLI::App& app, const std::string& shell, bool markdown) {
  if (app.got_subcommand("schema")) return markdown ? job_reference_markdown() : job_json_schema();
  if (app.got_subcommand("man")) return man_page(usage_of(app));
  return shell == "bash" ? bash_completion(usage_of(app)) : zsh_completion(usage_of(app));
}

/// Makes `gpurun JOB` into `gpurun run JOB`.
void name_the_command(const CLI::App& app, std::vector<std::string>& words) {
  if (words.empty())
    refuse_usage("no job file is given", "run `gpurun JOB`, or see `gpurun --help`");
  const std::string& first = words.front();
  const bool is_command =
      !app.get_subcommands([&](const CLI::App* command) { return command->check_name(first); })
           .empty();
  if (is_command || first == "-h" || first == "--help" || first == "--version") return;
  if (!first.starts_with('-') && first.find_first_of("./") == std::string::npos &&
      !path_exists(first)) {
    if (first == "help") {
      words.erase(words.begin());
      words.emplace_back("--help");
      return;
    }
    refuse_usage("'" + first + "' is neither a command nor a job file",
                 first == "train" ? "run `gpurun JOB`, which trains" : "see `gpurun --help`");
  }
  words.insert(words.begin(), "run");
}

/// The commands whose words CLI11 must not read. Empty for any other.
std::optional<int> run_with_own_words(const std::vector<std::string>& words, Console& console) {
  if (words.empty()) return std::nullopt;
  const std::vector<std::string> rest(words.begin() + 1, words.end());
  // These two's are not the user's, and some are for a shell.
  if (words.front() == "agent") return run_agent(rest);
  if (words.front() == "may-requeue") return requeue_command(rest, console);
  // torchrun's end at the script's name.
  if (words.front() == "launch") return launch_command(rest, console);
  return std::nullopt;
}

}  // namespace

int run_command_line(std::vector<std::string> words, Console& console) {
  if (const std::optional<int> code = run_with_own_words(words, console)) return *code;

  CLI::App app("gpurun trains the model, or runs the program, that a job file describes.",
               "gpurun");
  app.set_version_flag("--version", "gpurun " + std::string(version()), "Print the version");
  app.require_subcommand(1);
  app.formatter(std::make_shared<HelpFormatter>());

  RunArguments run_arguments;
  const CLI::App* run = add_run(app, run_arguments);

  app.add_subcommand("launch", launch_usage().help);

  SubmitArguments submit_arguments;
  CLI::App* submit = app.add_subcommand("submit", "Check a job and queue it with Slurm");
  add_run_options(submit, submit_arguments.run);
  submit->add_flag("--dry-run", submit_arguments.dry_run, "Only print the batch script");

  PlanArguments plan_arguments;
  CLI::App* plan = app.add_subcommand("plan", "Check a job and show its plan, without training");
  add_job_options(plan, plan_arguments.job);
  plan->add_flag("--json", plan_arguments.json, "Print the plan as JSON");

  CLI::App* bench = app.add_subcommand("bench", "Time a job on the CPU, one GPU and all GPUs");
  add_job_options(bench, plan_arguments.job);
  bench->add_flag("--json", plan_arguments.json, "Print the figures as JSON");

  DoctorArguments doctor_arguments;
  CLI::App* doctor = app.add_subcommand("doctor", "Test each GPU, library and link between GPUs");
  add_job_options(doctor, doctor_arguments.job);
  doctor->get_option("JOB")->required(false)->description("Also show what this job would use");
  doctor->get_option("--set")->needs("JOB");
  doctor->add_flag("--json", doctor_arguments.json, "Print the findings as JSON");

  PredictArguments predict_arguments;
  const CLI::App* predict = add_predict(app, predict_arguments);
  EvaluateArguments evaluate_arguments;
  const CLI::App* evaluate = add_evaluate(app, evaluate_arguments);
  GenerateArguments generate_arguments;
  const CLI::App* generate = add_generate(app, generate_arguments);
  ExportArguments export_arguments;
  const CLI::App* exporting = add_export(app, export_arguments);
  InitArguments init_arguments;
  const CLI::App* init = add_init(app, init_arguments);

  StatusArguments status_arguments;
  const CLI::App* status = add_status(app, status_arguments);
  LogsArguments logs_arguments;
  const CLI::App* logs = add_logs(app, logs_arguments);

  std::vector<std::string> runs_to_await;
  CLI::App* wait = app.add_subcommand("wait", "Return when runs have ended, with their exit code");
  add_argument(wait, "RUN", runs_to_await, "Run folders or jobs' names")->required();

  std::string run_to_stop;
  CLI::App* stop = app.add_subcommand("stop", "Make a run save and stop");
  add_argument(stop, "RUN", run_to_stop, "A run folder or a job's name")->required();

  std::string run_to_report;
  CLI::App* report = app.add_subcommand("report", "Write a run's report.html again");
  add_argument(report, "RUN", run_to_report, "A run folder, a job's name, or `latest`")->required();

  std::string shell;
  CLI::App* completion =
      app.add_subcommand("completion", "Print the completion script for a shell");
  add_argument(completion, "SHELL", shell, "bash or zsh")
      ->required()
      ->check(CLI::IsMember({"bash", "zsh"}));
  app.add_subcommand("man", "Print the man page, in roff");

  bool markdown = false;
  CLI::App* schema = app.add_subcommand("schema", "Print the job file's JSON Schema, for editors");
  schema->add_flag("--markdown", markdown, "Print the reference of every key instead");

  app.footer(kFooter);

  name_the_command(app, words);
  const std::string help = "see `gpurun " + words.front() + " --help`";
  std::ranges::reverse(words);  // CLI11 takes them from the back.
  try {
    app.parse(words);
  } catch (const CLI::CallForVersion& answer) {
    print_result(std::string(answer.what()) + '\n');
    return 0;
  } catch (const CLI::CallForHelp&) {
    print_result(app.help());
    return 0;
  } catch (const CLI::ParseError& error) {
    refuse_usage(error.what(), help);
  }

  if (run->parsed() || submit->parsed() || plan->parsed() || bench->parsed()) {
    const OuterLauncher outer = find_outer_launcher(own_environment());
    if (!run_arguments.quiet) console.print(outer.message);
    if (outer.steps_aside) return 0;
    leave_launcher(outer);
  }
  if (submit->parsed()) return submit_command(submit_arguments, console);
  if (run->parsed()) return run_command(run_arguments, console);
  if (plan->parsed()) return plan_command(plan_arguments, console);
  if (bench->parsed()) return bench_command(plan_arguments, console);
  if (doctor->parsed()) return doctor_command(doctor_arguments, console);
  if (predict->parsed()) return predict_command(predict_arguments, console);
  if (evaluate->parsed()) return evaluate_command(evaluate_arguments, console);
  if (generate->parsed()) return generate_command(generate_arguments, console);
  if (init->parsed()) return init_command(init_arguments, console);
  if (status_arguments.gpus) return gpu_status_command(status_arguments.json);
  if (status->parsed()) return status_command(status_arguments);
  if (logs->parsed()) return logs_command(logs_arguments, console);
  if (wait->parsed()) return wait_command(runs_to_await, console);
  if (stop->parsed()) return stop_command(run_to_stop, console);
  if (exporting->parsed()) return export_command(export_arguments, console);
  if (report->parsed()) return report_command(run_to_report);
  print_result(document_for(app, shell, markdown));
  return 0;
}

}  // namespace gpurun
