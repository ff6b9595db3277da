#include "runner/mirror/mirror.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <iterator>
#include <thread>
#include <utility>

#include "common/core/units.h"
#include "common/text/error_text.h"
#include "common/text/escape.h"
#include "runner/devices/host.h"
#include "runner/mirror/uploader.h"
#include "runner/runs/stop_request.h"
#include "runner/runs/sweep_record.h"
#include "runner/supervise/stop_signals.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kLongestLastWait = std::chrono::minutes(30);

/// By their names alone, since a look at the mirror may hang.
bool lies_within(const fs::path& path, const fs::path& folder) {
  const fs::path way = path.lexically_normal().lexically_relative(folder.lexically_normal());
  return !way.empty() && *way.begin() != "..";
}

/// `gpurun submit` and the command that resumes a run name such a folder with `--output`.
bool is_numbered(const Job& job, const fs::path& folder) {
  return job.output.empty() ||
         (folder.parent_path().filename() == job.name &&
          folder.filename().string().find_first_not_of("0123456789") == std::string::npos);
}

/// A copy of a run's folder is another run, and must not replace the original's checkpoints.
bool is_copied(const MirrorLink& link, const fs::path& folder) {
  if (link.place.empty() || link.place == folder) return false;
  const std::optional<MirrorLink> original = MirrorLink::read(link.place);
  return original && original->run == link.run;
}

}  // namespace

Mirror::Mirror(const Job& job, Console& console) : job_(job), console_(console) {
  const std::string& mirror = job.checkpoint.mirror;
  if (mirror.empty() || is_trial_folder(job.output)) return;
  const std::string where = job.experiment.places.of("checkpoint.mirror");
  if (is_remote(mirror) && !find_program({"rclone"})) {
    throw Error(
        {Fault::missing_resource, where,
         fmt::format("the mirror {} is an rclone remote, and there is no rclone in PATH", mirror),
         "install it, as with `apt install rclone` or `conda install rclone`; for a folder "
         "with a colon in its name, start with ./"});
  }
  address_ = address_below(mirror, job.name);
  if (!is_remote(mirror) && !job.output.empty() && lies_within(address_, job.output)) {
    throw Error({Fault::invalid_job, where, "the mirror lies within the run's own folder",
                 "choose a place that outlasts that folder"});
  }
}

Mirror::~Mirror() = default;

std::string Mirror::describe() const {
  return address_.empty() ? "" : "Mirror: " + escape(address_) + '\n';
}

void Mirror::follow(const RunFolder& folder, bool quiet) {
  if (address_.empty()) return;
  const std::optional<MirrorLink> stored = MirrorLink::read(folder.path());
  MirrorLink link =
      stored && !is_copied(*stored, folder.path()) ? *stored : MirrorLink::for_new_run(unchecked_);
  link.place = folder.path();
  link.complete = complete_;
  try {
    link.write(folder.path());
  } catch (const Error& error) {
    const Diagnosis& failure = error.diagnoses().front();
    warnings_.push_back(
        {.cause = "write_failed", .message = with_place(failure), .remedy = failure.remedy});
  }
  quiet_ = quiet;
  folder_ = folder.place();
  if (!quiet) console_.print("Mirror: " + escape(address_below(address_, link.run)) + '\n');
  // A worker may print what it is given, so the logs of a job that has secrets stay here.
  uploader_ =
      std::make_unique<Uploader>(Uploader::Task{.address = address_,
                                                .folder = folder.place(),
                                                .link = link,
                                                .numbered = is_numbered(job_, folder.path()),
                                                .with_logs = !has_secrets(job_),
                                                .was_restored = restored_,
                                                .keep = job_.checkpoint.keep,
                                                .grace = job_.recovery.grace});
}

std::vector<Notice> Mirror::take_warnings() {
  std::vector<Notice> warnings = std::exchange(warnings_, {});
  if (uploader_) std::ranges::move(uploader_->take_warnings(), std::back_inserter(warnings));
  return warnings;
}

void Mirror::finish(const SignalQueue& signals, int signal) {
  if (!uploader_) return;
  uploader_->end();
  const std::string failure = wait_for_uploads(signals, signal);
  for (const Notice& warning : take_warnings()) console_.warn(warning);
  const std::optional<MirrorCopy> furthest = uploader_->furthest();
  uploader_.reset();
  if (!failure.empty() && complete_) {
    console_.print(escape("The mirror had all of the run, and cannot be checked now: " + failure) +
                   '\n');
    return;
  }
  if (!failure.empty()) {
    const bool has_step = furthest && furthest->kind != MirrorCopy::Kind::sweep;
    console_.warn(
        {.cause = "mirror_failed",
         .message =
             fmt::format("the mirror {} lacks the run's last files{}: {}", address_,
                         has_step ? ", and has step " + format_count(furthest->step) : "", failure),
         .remedy = "keep the run's folder; running the job again with --resume copies them"});
    return;
  }
  complete_ = true;
  if (furthest && !quiet_)
    console_.print("Mirrored to " + escape(address_below(address_, furthest->path())) + '\n');
  if (std::optional<MirrorLink> link = MirrorLink::read(folder_->path())) {
    link->complete = true;
    try {
      link->write(folder_->path());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it then errs on the safe side.
    }
  }
}

void Mirror::catch_up(const RunFolder& folder) {
  if (address_.empty()) return;
  const SignalQueue signals(trainer_signals());
  clear_leftovers(folder);
  complete_ = MirrorLink::read(folder.path()).value_or(MirrorLink{}).complete;
  follow(folder, false);
  finish(signals, 0);
}

std::string Mirror::status() const {
  if (address_.empty()) return "none";
  return complete_ ? "complete" : "incomplete";
}

/// Returns why the mirror does not have everything; empty if it does.
std::string Mirror::wait_for_uploads(const SignalQueue& signals, int signal) {
  using namespace std::chrono_literals;
  constexpr auto kPause = 20ms;
  auto limit = signal != 0 ? job_.recovery.grace : kLongestLastWait;
  using Outcome = Uploader::Outcome;
  const auto give_up = [&](const std::string& why) {
    return uploader_->outcome() == Outcome::working ? why : "";
  };
  for (auto waited = 0ms;; waited += kPause) {
    if (uploader_->outcome() == Outcome::complete) return "";
    if (uploader_->outcome() == Outcome::failed) return uploader_->last_failure();
    try {
      throw_if_stopped(signals);
      if (take_stop_request(folder_->path())) limit = std::min(limit, waited + job_.recovery.grace);
    } catch (const Stopped& stopped) {
      if (stopped.signal == SIGINT) return give_up("Ctrl-C has ended the wait");
      limit = std::min(limit, waited + job_.recovery.grace);
    }
    if (waited >= limit)
      return give_up(fmt::format("it has not taken them within {} s", limit / 1s));
    if (waited == 1s) {
      console_.print(
          fmt::format("Copying the last files to the mirror, for at most {} s. Ctrl-C "
                      "ends that.\n",
                      limit / 1s));
    }
    console_.flush();
    std::this_thread::sleep_for(kPause);
  }
}

}  // namespace gpurun
