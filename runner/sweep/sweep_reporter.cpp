#include "runner/sweep/sweep_reporter.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/core/files.h"
#include "common/core/paths.h"
#include "common/text/error_text.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/report/result_checks.h"
#include "runner/report/run_footer.h"
#include "runner/report/run_header.h"
#include "runner/runs/run_files.h"
#include "runner/runs/stored_summary.h"
#include "runner/supervise/exit_text.h"
#include "runner/sweep/sweep_text.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kStoreEvery{5};
constexpr std::chrono::seconds kFlushTimeout{1};
constexpr std::string_view kHowToBeRanked =
    "No trial is ranked. To be, a program adds a line such as {\"split\": \"validation\", "
    "\"loss\": 0.31} to $GPURUN_RUN_DIR/metrics.jsonl.\n";
constexpr std::string_view kNothingInCommon =
    "No trial is ranked, since their losses differ in kind and they have no other score in common. "
    "`data.validation` gives them one.\n";

/// The link is a convenience, which a file system may refuse.
void link_best(const fs::path& folder, const TrialRecord* best) {
  const fs::path link = folder / "best";
  const fs::path temporary = folder / ".best";
  std::error_code error;
  if (path_exists(link) && !fs::is_symlink(link, error)) return;
  if (best != nullptr && fs::read_symlink(link, error) == best->name()) return;
  fs::remove(best ? temporary : link, error);
  if (!best) return;
  fs::create_symlink(best->name(), temporary, error);
  if (!error) fs::rename(temporary, link, error);
}

}  // namespace

SweepReporter::SweepReporter(SweepFolder& place, const SweepPlan& plan,
                             const std::vector<Notice>& warnings, Options options, Console& console)
    : place_(place),
      record_(place.record),
      options_(std::move(options)),
      console_(console),
      seconds_before_(record_.seconds),
      folds_{.notices = options_.notices},
      summaries_(place.folder.path()),
      has_work_(place.has_work()) {
  const std::string folder = escape(display_path(place_.folder.path()).string());
  if (record_.count("waiting") == 0) {
    if (!has_work_) console_.print(place_.describe_lack_of_work());
    return;
  }
  record_.fallbacks = plan.fallbacks;
  record_.warnings = warnings;
  record_.slots.clear();
  for (const Slot& slot : plan.slots) record_.slots.push_back(slot.label);
  if (!options_.quiet || !plan.fallbacks.empty()) {
    console_.print(describe_slots(plan, record_));
  }
  if (!options_.quiet) console_.print(describe_notices(folds_.notices));
  for (const Notice& warning : warnings) {
    if (told_.insert(warning.message).second) console_.warn(warning);
    // Each fold says the same of the data, with its own figures.
    if (record_.of_folds()) told_.insert(warning.cause);
  }
  if (record_.seconds > 0) {
    console_.print(fmt::format("Resuming {}: {}.\n", folder, describe_counts(record_)));
  } else if (!options_.quiet) {
    console_.print(fmt::format("{} folder: {}\n", record_.of_folds() ? "Run" : "Sweep", folder));
  }
}

void SweepReporter::started(std::size_t trial, const Slot& slot) {
  TrialRecord& record = record_.trials.at(trial);
  record.status = "running";
  record.device = slot.label;
  tell(record,
       "starts on " + slot.label + (record.is_fold ? "" : ": " + describe_values(record_, record)));
  store_due_ = Clock::now();
}

void SweepReporter::waits(std::size_t trial, const std::string& text) {
  TrialRecord& record = record_.trials.at(trial);
  if (std::exchange(record.status, "waiting") == "waiting") return;
  console_.print(fmt::format("{} waits for {}\n", record.title(), text));
  store_due_ = Clock::now();
}

void SweepReporter::runs_on(std::size_t trial, const std::string& label) {
  TrialRecord& record = record_.trials.at(trial);
  const bool has_waited = std::exchange(record.status, "running") == "waiting";
  if (std::exchange(record.device, label) == label && !has_waited) return;
  tell(record, "has got " + label);
  store_due_ = Clock::now();
}

void SweepReporter::put_back(std::size_t trial, const Notice& reason, double seconds) {
  TrialRecord& record = record_.trials.at(trial);
  record.status = "waiting";
  record.seconds += seconds;
  const Notice step{.cause = "trial_moved",
                    .message = fmt::format("{} leaves {}: {}", record.title(), record.device,
                                           first_line(reason.message)),
                    .remedy = reason.remedy};
  record_.fallbacks.push_back(step);
  console_.announce(step);
}

void SweepReporter::ended(std::size_t trial, const TrialResult& result, double seconds) {
  TrialRecord& record = record_.trials.at(trial);
  result.copy_to(record);
  record.seconds += seconds;
  pass_on(record, result);
  if (const std::optional<Notice>& error = result.error) {
    console_.complain(
        {.where =
             record.title() + (record.is_fold ? "" : " (" + describe_values(record_, record) + ")"),
         .cause = fmt::format("{}\n  log: {}", first_line(error->message),
                              display_path(TrialFiles(place_.folder.path(), record).log).string()),
         .remedy = error->remedy});
  } else {
    const std::string scores = describe_trial_scores(record);
    tell(record, fmt::format("{} after {}{}{}", record.status, format_seconds(seconds),
                             scores.empty() ? "" : ": ", scores));
  }
  store_due_ = Clock::now();
}

void SweepReporter::stopping(int signal) {
  console_.print(fmt::format("{}: the running {}s stop and save. Ctrl-C now stops at once.\n",
                             signal_name(signal), record_.noun()));
}

void SweepReporter::tick() {
  for (const Notice& warning : options_.more_warnings()) {
    console_.warn(record_.warnings.emplace_back(warning));
  }
  if (!options_.quiet) {
    // A line that wraps cannot be redrawn.
    console_.show_status(describe_counts(record_).substr(0, console_.columns() - 1));
  }
  console_.flush();
  if (Clock::now() < store_due_) return;
  record_.status = record_.count("running") > 0 ? "running" : "waiting";
  record_.exit_code.reset();
  store();
}

void SweepReporter::averaging() {
  console_.show_status("");
  if (!options_.quiet) console_.print("Averaging the folds' models.\n");
  console_.flush();
  record_.status = "running";
  store();
}

void SweepReporter::averaged(TrainingOutcome outcome, std::vector<Notice> warnings) {
  complete_outcome(record_, summaries_, outcome);
  for (const Notice& warning : check_outcome(outcome, folds_.notices, record_.warnings))
    warnings.push_back(warning);
  for (const Notice& warning : warnings) {
    console_.warn(warning);
    // The average may have been made before.
    if (std::ranges::count(record_.warnings, warning) == 0) record_.warnings.push_back(warning);
  }
  if (const auto notice = note_chosen_epochs(record_, summaries_))
    folds_.notices.push_back(*notice);
  folds_.scores = std::move(outcome);
}

void SweepReporter::cannot_average(const Diagnosis& problem) {
  folds_.error = notice_of(problem);
  console_.complain(problem);
}

void SweepReporter::print_results(const fs::path& folder) {
  if (!record_.of_folds()) {
    console_.print_result(describe_ranking(record_, folder));
    if (!record_.best() && record_.count("finished") > 0)
      console_.print(options_.by_loss ? kHowToBeRanked : kNothingInCommon);
    return;
  }
  std::string text = describe_folds(record_, summaries_);
  if (const std::optional<TrainingOutcome>& scores = folds_.scores) {
    text += fmt::format("Each row is scored by the fold that held it out{}.\n{}",
                        scores->test ? ", and each test row by the folds' average" : "",
                        describe_outcome(*scores));
    text += describe_notices(folds_.notices, options_.notices);
  }
  if (record_.status == "finished") {
    text += fmt::format("Predictions: {}\n{}", escape((folder / run_files::kOutOfFold).string()),
                        describe_files(folder));
  }
  console_.print_result(text);
}

int SweepReporter::conclude(int signal) {
  console_.show_status("");
  const bool trained = record_.count("finished") == std::ssize(record_.trials);
  const bool complete = trained && !(record_.of_folds() && has_work_ && !folds_.scores);
  const bool more = record_.count("waiting") + record_.count("stopped") > 0 ||
                    (trained && !complete && !folds_.error);
  record_.status = complete ? "finished" : more ? "stopped" : "failed";
  int code = signal != 0 && more ? 128 + signal : 1;
  // Folds are one run, which fails as its first failure does.
  if (const auto error = error_of_folds(record_, folds_); error && !more)
    code = exit_code(fault_named(error->cause));
  record_.exit_code = complete ? 0 : code;
  store();
  const fs::path folder = display_path(place_.folder.path());
  console_.print(
      fmt::format("After {}: {}.\n", format_seconds(record_.seconds), describe_counts(record_)));
  console_.flush(kFlushTimeout);
  print_results(folder);
  if (more) {
    console_.print(escape(fmt::format("To resume: {} --output {}", options_.command,
                                      shell_quote(folder.string()))) +
                   "\n");
  }
  return complete ? 0 : code;
}

void SweepReporter::tell(const TrialRecord& trial, const std::string& news) {
  if (options_.quiet) return;
  console_.print(fmt::format("{} {}\n", trial.title(), escape(news)));
}

void SweepReporter::pass_on(const TrialRecord& trial, const TrialResult& result) {
  const auto of_trial = [&](Notice notice) {
    notice.message = fmt::format("{}: {}", trial.title(), notice.message);
    return notice;
  };
  for (const Notice& step : result.fallbacks) {
    if (!told_.insert(step.message).second) continue;
    console_.announce(record_.fallbacks.emplace_back(of_trial(step)));
  }
  for (const Notice& warning : result.warnings) {
    // Folds are judged together, by all their predictions.
    if (trial.is_fold && is_of_outcome(warning.cause)) continue;
    if (told_.contains(warning.cause) || !told_.insert(warning.message).second) continue;
    console_.warn(record_.warnings.emplace_back(of_trial(warning)));
  }
}

void SweepReporter::store_folds() {
  const fs::path folder = place_.folder.path();
  if (const std::string sample = folds_.scores ? sample_json(*folds_.scores) : ""; !sample.empty())
    write_atomically(folder / "sample.json", sample);
  write_atomically(folder / run_files::kSummary,
                   folds_summary_json(record_, summaries_, *options_.first_fold, folds_));
}

void SweepReporter::store() {
  store_due_ = Clock::now() + kStoreEvery;
  record_.seconds = seconds_before_ + began_.seconds();
  if (!record_.of_folds()) rank_trials(record_, options_.by_loss, options_.metric);
  const fs::path folder = place_.folder.path();
  link_best(folder, record_.best());
  try {
    if (record_.of_folds() && has_work_) store_folds();
    write_sweep_record(folder, record_);
    if (is_under_way(record_.status)) {
      page_.tick(folder);
    } else {
      write_page(folder);
    }
  } catch (const Error& error) {
    if (std::exchange(warned_unwritten_, true)) return;
    const Diagnosis& problem = error.diagnoses().front();
    console_.warn({"write_failed", with_place(problem), problem.remedy});
  }
}

}  // namespace gpurun
