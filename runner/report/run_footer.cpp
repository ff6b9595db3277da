#include "runner/report/run_footer.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>

#include "common/core/units.h"
#include "common/protocol/metrics.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/report/class_scores.h"
#include "runner/report/device_tables.h"
#include "runner/report/page/page.h"
#include "runner/report/speed_verdict.h"
#include "runner/runs/run_files.h"
#include "runner/supervise/exit_text.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

/// Prices and the like read better without an exponent.
std::string format_amount(double amount) {
  return amount >= 1e4 && amount < 1e15 ? format_count(std::llround(amount))
                                        : fmt::format("{:.4g}", amount);
}

std::string describe_split(std::string_view name, const std::optional<Scores>& scores,
                           const std::optional<Scores>& baseline) {
  if (!scores) return "";
  std::string text =
      fmt::format("{} ({}): {}\n", name, pluralize(scores->rows, "row"), describe_scores(*scores));
  if (!baseline) return text;
  return text + fmt::format("  a trivial model, which always answers the {}: {}\n",
                            baseline->rmse ? "mean" : "likeliest", describe_scores(*baseline));
}

std::string describe_importance(const std::vector<ColumnImportance>& importance) {
  constexpr std::size_t kMostColumns = 8;
  if (importance.size() < 2) return "";
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, rise] : importance) {
    if (rows.size() < kMostColumns) rows.push_back({name, fmt::format("{:.4f}", rise)});
  }
  return "The columns that matter most, by the rise in validation loss when each is shuffled:\n" +
         format_table(rows, "lr");
}

/// The page is written last, so a run may have been killed before that.
void complete_report(const std::filesystem::path& folder) {
  std::error_code absent;
  if (std::filesystem::last_write_time(folder / "report.html", absent) >=
          std::filesystem::last_write_time(folder / run_files::kSummary, absent) ||
      ::access(folder.c_str(), W_OK) != 0) {
    return;
  }
  write_page(folder);
}

}  // namespace

std::string describe_files(const std::filesystem::path& folder) {
  return fmt::format("Model: {}\nSummary: {}\nReport: {}\n{}",
                     escape((folder / "model.safetensors").string()),
                     escape((folder / "summary.json").string()),
                     escape((folder / "report.html").string()), describe_use_of_model(folder));
}

std::string describe_use_of_model(const std::filesystem::path& folder) {
  const bool generates =
      try_read_record(folder).value_or(RunRecord{}).experiment.data.task == Task::language_model;
  return fmt::format("To {0}: {1} {0} {2} {3}\n", generates ? "generate" : "predict",
                     escape(shell_quote(::program_invocation_name)),
                     escape(shell_quote(folder.string())), generates ? "PROMPT" : "INPUT");
}

std::string describe_scores(const Scores& scores) {
  std::string text = fmt::format("loss {:.4g}", scores.loss);
  if (scores.tokens > 0) text += ", perplexity " + format_amount(std::exp(scores.loss));
  if (scores.accuracy) text += fmt::format(", accuracy {:.4f}", *scores.accuracy);
  if (scores.macro_f1) text += fmt::format(", macro F1 {:.4f}", *scores.macro_f1);
  if (scores.micro_f1) text += fmt::format(", micro F1 {:.4f}", *scores.micro_f1);
  if (scores.auc) text += fmt::format(", AUC {:.4f}", *scores.auc);
  if (scores.average_precision) text += fmt::format(", AP {:.4f}", *scores.average_precision);
  if (const std::string_view name = positive_class_of(scores); !name.empty())
    text += " for " + escape(excerpt(name));
  if (scores.rmse) text += ", RMSE " + format_amount(*scores.rmse);
  if (scores.mae) text += ", MAE " + format_amount(*scores.mae);
  if (scores.r2) text += fmt::format(", R2 {:.4g}", *scores.r2);
  return text;
}

std::string describe_training_end(const Plan& plan, const RunState& state,
                                  std::string_view metric) {
  const TrainingOutcome& outcome = state.result.outcomes.front();
  std::string text =
      fmt::format("{} after {} in {}: {} in all, {} rows/s\n",
                  outcome.stopped ? "Stopped" : "Finished", pluralize(outcome.steps, "step"),
                  pluralize(outcome.epochs, "epoch"), format_seconds(state.wall_time().total),
                  format_count(std::llround(state.totals(plan).samples_per_second())));
  if (outcome.stopped_early)
    text += fmt::format("  the validation {} had stopped improving\n", metric);
  if (outcome.kept_epoch > 0 && outcome.kept_epoch != outcome.epochs) {
    text += fmt::format("  the weights are those of epoch {}, which had the best validation {}\n",
                        outcome.kept_epoch, metric);
  }
  return text + describe_verdict(judge_speed(plan, state.result.outcomes, state.time.startup));
}

std::string describe_outcome(const TrainingOutcome& outcome) {
  std::string text = describe_split("Validation", outcome.validation, outcome.validation_baseline) +
                     describe_split("Test", outcome.test, outcome.test_baseline);
  if (const auto& last = outcome.test ? outcome.test : outcome.validation) {
    text += describe_classes(*last);
  }
  return text + describe_importance(outcome.importance);
}

std::string describe_results(const Plan& plan, const RunState& state,
                             const std::filesystem::path& folder) {
  const TrainingOutcome& outcome = state.result.outcomes.front();
  std::string text = describe_outcome(outcome);
  const RunTotals totals = state.totals(plan);
  const char* repeats = outcome.epochs > 1 ? ", counting repeats" : "";
  for (const RunTotals::Worker& worker : totals.workers) {
    if (worker.is_in(plan)) continue;
    text += fmt::format(
        "Earlier, rank {} trained {} on {}{}\n", worker.rank, pluralize(worker.samples, "row"),
        worker.device == "cpu" ? "the CPU" : escape(worker.name.empty() ? "a GPU" : worker.name),
        repeats);
  }
  for (std::size_t rank = 0; rank < state.result.outcomes.size(); ++rank) {
    text += fmt::format("Rank {} trained {} on {}{}\n", rank,
                        pluralize(totals.samples_of(plan, rank), "row"),
                        escape(device_of(plan, plan.workers.at(rank))), repeats);
  }
  return text + describe_files(folder);
}

std::string describe_failure(const AttemptResult& result) {
  if (result.signal != 0) return "was stopped by " + signal_name(result.signal);
  // A loss that diverges is no one worker's doing.
  const bool has_culprit = result.culprit && result.failure.front().fault != Fault::diverged;
  const std::optional<int> rank = has_culprit ? result.culprit->rank : result.rank;
  return rank ? fmt::format("failed in rank {}", *rank) : "failed";
}

std::string describe_interruption(const Interruption& run) {
  const AttemptResult& result = run.result;
  const Fault fault = result.failure.empty() ? Fault::peer_lost : result.failure.front().fault;
  std::string what = describe_failure(result);
  // Progress is reported a few times a second, so a failure's own step is not known here.
  if (run.step > 0)
    what +=
        fmt::format(" {} step {}", result.failure.empty() ? "at" : "after", format_count(run.step));
  const std::string next =
      would_recur(fault)
          ? "Running it again would fail again, so change the job; its logs are in " +
                (run.folder / "logs").string()
          : "To resume: " + run.resume_command;
  return escape(fmt::format("The run {}. {}. {}", what,
                            run.checkpoint.empty()
                                ? "It has no checkpoint"
                                : "Its last good checkpoint is " + run.checkpoint.string(),
                            next)) +
         "\n";
}

int report_ended_run(const EarlierRun& run, Console& console) {
  const std::filesystem::path folder = display_path(run.folder.path());
  complete_report(run.folder.path());
  for (const Notice& warning : run.warnings) console.warn(warning);
  if (const std::optional<Diagnosis>& error = run.summary.error) {
    console.complain(*error);
    console.print(
        fmt::format("The run in {} failed like this, and would again. Change the job, or start "
                    "anew with --fresh.\n",
                    escape(folder.string())));
    return exit_code(error->fault);
  }
  if (run.summary.is_command) {
    console.print(fmt::format("The run in {} is finished; there is nothing to do.\n",
                              escape(folder.string())));
    return 0;
  }
  console.print(fmt::format("The run in {} is finished, after {} steps; there is nothing to do.\n",
                            escape(folder.string()), format_count(run.summary.steps)));
  print_result(describe_files(folder));
  return 0;
}

}  // namespace gpurun
