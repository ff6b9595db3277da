#include "runner/supervise/trainer_supervisor.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include <deque>
#include "common/core/version.h"
#include "common/protocol/messages.h"
#include "runner/supervise/event_loop.h"
#include "runner/supervise/exit_text.h"
#include "runner/supervise/trainer_workers.h"
#include "trainer/pretrained/pretrained_model.h"
#include "trainer/state/checkpoint_tensors.h"

namespace gpurun {
namespace {

std::string pretrained_bytes(const TrainingSetup& setup, const Fetch& wish) {
  const std::vector<Parameter>& parameters = setup.network.parameters;
  const auto parameter = std::ranges::find(
      parameters, wish.tensor.substr(std::strlen(kPretrainedTensor)), &Parameter::name);
  ensure(setup.pretrained && parameter != parameters.end(),
         "a worker asks for weights that there are");
  std::string bytes(wish.count * sizeof(float), '\0');
  setup.pretrained->read({&*parameter, wish.first, wish.count},
                         std::span(reinterpret_cast<float*>(bytes.data()), wish.count));
  return bytes;
}

using namespace std::chrono_literals;

constexpr std::size_t kLauncherOutputBytes = 2000;

/// A worker that only misses a peer has seen a symptom: the cause may still be on its way.
bool is_symptom(const Diagnosis& diagnosis) {
  return diagnosis.fault == Fault::peer_lost || diagnosis.fault == Fault::collective_failed;
}

bool is_kill(const ExitStatus& status) {
  const int signal = status.signal;
  return signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
}

class TrainerSupervisor final : public EventLoop {
 public:
  TrainerSupervisor(const TrainerAttempt& attempt, const SignalQueue& signals,
                    AttemptListener& listener)
      : EventLoop(attempt.hosts, attempt.recovery.grace, attempt.recovery.stall_timeout, signals,
                  listener),
        attempt_(attempt),
        states_(attempt.assignment.workers.size(),
                attempt.assignment.workers.front().gpu.has_value(), attempt.launcher) {}

 private:
  using Sender = std::pair<const HostLink*, int>;  ///< With its rank.

  [[nodiscard]] AttemptResult result() override;

  [[nodiscard]] Frame start_message(std::size_t index,
                                    std::optional<std::int64_t> timeout_ms) const override {
    return encode(StartTrainers{.launch = attempt_.launches[index], .timeout_ms = timeout_ms});
  }

  [[nodiscard]] const HostLaunch& launch_of(const HostLink& link) const {
    return attempt_.launches[static_cast<std::size_t>(&link - links().data())];
  }

  void ask_to_stop(int signal) override {
    if (!states_.any_ready()) {
      abandon("stopped while the workers were starting");
      return;
    }
    if (signal != 0) listener().stopping(signal);
    for (const HostLink& link : links()) {
      const PlannedHost& host = link.host.plan;
      for (int rank = host.first_rank; rank < host.first_rank + host.workers; ++rank) {
        link.channel().send(encode(Stop{}, rank));
      }
    }
  }

  void reset_silence() override { states_.reset_silence(now()); }

  void on_frame(HostLink& link, Frame frame) override {
    const int rank = frame.rank;
    if (frame.holds<Heartbeat>()) {
      states_.beat(rank, decode<Heartbeat>(std::move(frame)), now());
    } else if (frame.holds<Progressed>()) {
      listener().progressed(decode<Progressed>(std::move(frame)).progress);
    } else if (frame.holds<Measured>()) {
      listener().measured(decode<Measured>(std::move(frame)).measurements);
    } else if (frame.holds<FellBack>()) {
      listener().fell_back(decode<FellBack>(std::move(frame)).notice);
    } else if (frame.holds<Saved>()) {
      listener().saved(decode<Saved>(std::move(frame)).end);
    } else if (frame.holds<SavePiece>()) {
      on_piece(link, rank, decode<SavePiece>(std::move(frame)));
    } else if (frame.holds<Fetch>()) {
      link.channel().send(encode(fetch(decode<Fetch>(std::move(frame))), rank));
    } else if (frame.holds<Output>()) {
      const std::string text = decode<Output>(std::move(frame)).text;
      states_.wrote(rank, text);
      if (rank == kNoRank) keep_launcher_output(link, text);
      listener().output(rank, Stream::output, text);
    } else if (frame.holds<Hello>()) {
      on_hello(link, rank, decode<Hello>(std::move(frame)));
    } else if (frame.holds<Ready>()) {
      states_.ready(rank);
      if (states_.all_ready()) on_ready();
    } else if (frame.holds<StageReached>()) {
      states_.reached(rank, decode<StageReached>(std::move(frame)).stage);
    } else if (frame.holds<Finished>()) {
      states_.finished(rank, decode<Finished>(std::move(frame)).outcome);
      if (states_.all_finished()) end_within(launcher_ended_ ? 0s : kExitTimeout);
    } else if (frame.holds<Failed>()) {
      on_failure(rank, decode<Failed>(std::move(frame)).diagnoses);
    } else if (frame.holds<Exited>()) {
      on_exit(link, rank, decode<Exited>(std::move(frame)));
    } else {
      ensure(frame.holds<MpirunRelay>(), "the supervisor knows every message that it is sent");
      const std::string host = decode<MpirunRelay>(frame).host;
      const auto to = std::ranges::find_if(
          links(), [&](const HostLink& other) { return mpi_name(other.host.plan) == host; });
      ensure(to != links().end(), "mpirun asks only for planned hosts");
      to->channel().send(std::move(frame));
    }
  }

  void on_hello(const HostLink& link, int rank, const Hello& hello) {
    states_.greeted(rank, hello.pid, now());
    if (hello.version != version()) {
      fail(
          {.fault = Fault::missing_resource,
           .cause = fmt::format("gpurun-trainer is {}, but gpurun is {}", hello.version, version()),
           .remedy = "install gpurun and gpurun-trainer from the same release"});
      return;
    }
    Assign assign{attempt_.assignment};
    if (const std::optional<DataReady>& remote = link.host.remote) {
      assign.assignment.store = remote->store;
      assign.assignment.starting_weights = remote->weights;
    }
    link.channel().send(encode(std::move(assign), rank));
    listener().worker_started(rank, hello.pid);
  }

  Fetched fetch(const Fetch& wish) {
    reset_silence();
    if (wish.tensor.starts_with(kPretrainedTensor))
      return {pretrained_bytes(*attempt_.setup, wish)};
    ensure(attempt_.start != nullptr, "only a worker that resumes asks for a checkpoint");
    return {attempt_.start->fetch(wish.tensor, wish.first, wish.count)};
  }

  void on_ready() {
    if (attempt_.start != nullptr) attempt_.start->tensors.clear();
    listener().training_started();
  }

  void on_piece(const HostLink& link, int rank, SavePiece piece) {
    ensure(attempt_.writer != nullptr, "a benchmark saves nothing");
    attempt_.writer->take(piece.file, std::move(piece.bytes), rank);
    senders_.emplace_back(&link, rank);
  }

  void watch(std::vector<pollfd>& watched) const override {
    if (!senders_.empty() && !is_ending()) watched.push_back(attempt_.writer->signal());
  }

  /// While a save is under way, all workers wait for the disk, which has a deadline of its own.
  void make_room_for_pieces() {
    const std::int64_t held = std::ssize(senders_);
    if (held == 0) return;
    const std::int64_t taken = std::min(attempt_.writer->take_count_of_pieces(), held);
    // Under sharding they wait for each piece, and otherwise only for room.
    const bool sharded = attempt_.assignment.savings.sharding != Sharding::none;
    if (taken == 0 && held < kMostPiecesInFlight && !sharded) return;
    reset_silence();
    renew_grace();
    std::map<Sender, std::int64_t> counts;
    for (std::int64_t i = 0; i < taken; ++i) ++counts[senders_[i]];
    senders_.erase(senders_.begin(), senders_.begin() + taken);
    for (const auto& [sender, count] : counts)
      sender.first->channel().send(encode(PiecesTaken{count}, sender.second));
  }

  [[nodiscard]] bool cause_is_open() const {
    return failure_.empty() || (failed_rank_ && is_symptom(failure_.front()));
  }

  void on_failure(int rank, std::vector<Diagnosis> diagnoses) {
    ensure(!diagnoses.empty(), "a failure has a diagnosis");
    reported_.push_back(rank);
    if (failure_.empty() || (cause_is_open() && !is_symptom(diagnoses.front()))) {
      failure_ = std::move(diagnoses);
      failed_rank_ = rank;
    }
    end_within(kExitTimeout);
  }

  void on_exit(const HostLink& link, int rank, const Exited& exited) {
    const std::optional<ProcessSpec>& first = launch_of(link).first;
    const bool is_first = first && first->rank == rank;
    launcher_ended_ = launcher_ended_ || is_first;
    // On one host a launcher's end comes after all else. Other hosts' news may still be on its
    // way.
    if (rank == kNoRank && links().size() > 1 && !states_.all_finished()) {
      if (exited.status != ExitStatus{}) on_launcher_failure(link, exited);
      return;
    }
    const bool expected =
        rank == kNoRank ? !reported_.empty() || states_.all_finished()
                        : std::ranges::count(reported_, rank) > 0 || states_.has_finished(rank);
    if (!expected && cause_is_open()) {
      failure_.clear();
      killed_ = is_kill(exited.status);
      fail(states_.explain_exit(rank, exited));
    }
    // A worker that NCCL has failed lingers for the true cause. Later deaths are mpirun's doing.
    if (rank == failed_rank_ && failure_.front().fault != Fault::peer_lost) {
      failed_rank_.reset();
      end_within(0s);
    }
    if (is_first) end_within(0s);
  }

  /// Open MPI gives the cause first, and then general advice.
  void keep_launcher_output(const HostLink& link, std::string_view text) {
    std::string& words = launcher_output_[link.host.plan.name];
    words += text.substr(0, kLauncherOutputBytes - words.size());
  }

  /// An exit code counts as a symptom, which a worker's end or error replaces. Death by a signal
  /// is a cause: the workers give up when they lose their launcher.
  void on_launcher_failure(const HostLink& link, const Exited& exited) {
    const bool is_cause = exited.status.signal != 0;
    if (failure_.empty() || (is_cause && cause_is_open())) {
      failure_ = {states_.explain_exit(kNoRank, exited)};
      const std::string& host = link.host.plan.name;
      if (!launch_of(link).first) failure_.front().where = "Open MPI's daemon on " + host;
      // The step down that follows a failed start is told in one line.
      if (const std::string quote = quote_in_line(launcher_output_[host]);
          !states_.any_ready() && !quote.empty()) {
        failure_.front().cause = describe_exit(exited) + quote;
      }
      failed_rank_ = is_cause ? std::nullopt : std::optional(kNoRank);
      killed_ = is_kill(exited.status);
    }
    end_within(kExitTimeout);
  }

  void check_workers() override {
    make_room_for_pieces();
    if (attempt_.regroup && states_.any_training() && stop_signal() == 0 && !leaving()) {
      regroup_ = attempt_.regroup();
      if (!regroup_.empty()) stop_for_other_hosts();
    }
    const auto timeout = attempt_.recovery.stall_timeout;
    if (!timeout) return;
    if (std::optional<Diagnosis> stall = states_.find_stall(now(), *timeout)) {
      // Behind a frozen agent every worker seems frozen.
      const bool silent =
          std::ranges::any_of(links(), [&](const HostLink& link) { return is_silent(link); });
      fail(silent ? Diagnosis{.fault = Fault::peer_lost,
                              .where = "gpurun's agent",
                              .cause = "is frozen"}
                  : std::move(*stall));
    } else if (links().size() > 1) {
      if (auto deadlock = states_.find_deadlock(now(), *timeout)) fail(std::move(*deadlock));
    }
  }

  void fail(Diagnosis diagnosis) override {
    if (failure_.empty()) {
      failure_ = {std::move(diagnosis)};
      failed_rank_.reset();
    }
    end_within(0s);
  }

  const TrainerAttempt& attempt_;
  TrainerWorkers states_;
  bool launcher_ended_ = false;
  std::string regroup_;
  std::map<std::string, std::string> launcher_output_;  ///< The first of them, by host.
  std::deque<Sender> senders_;  ///< Of the pieces that the writer holds, in order.
  std::vector<Diagnosis> failure_;
  std::optional<int> failed_rank_;  ///< Set if `failure_` is in the words of the one that failed.
  bool killed_ = false;             ///< Whether `failure_` is a death by a signal from outside.
  std::vector<int> reported_;       ///< All that have said that they failed.
};

/// Whatever befalls the processes after the last outcome has arrived, the work is safe.
AttemptResult TrainerSupervisor::result() {
  std::vector<TrainingOutcome> outcomes = states_.take_outcomes();
  const bool stopped = !outcomes.empty() && outcomes.front().stopped;
  if (!outcomes.empty() && (!stopped || stop_signal() != 0 || !leaving())) {
    return {
        .signal = stopped ? stop_signal() : 0, .outcomes = std::move(outcomes), .trained = true};
  }
  if (std::optional<AttemptResult> loss = result_of_lost_host()) {
    loss->trained = states_.any_training();
    return std::move(*loss);
  }
  if (stopped && !regroup_.empty()) return {.regroup = regroup_, .trained = true};
  if (failure_.empty()) abandon("stopped for a host that shuts down");
  AttemptResult result{
      .failure = failure_, .signal = stop_signal(), .trained = states_.any_training()};
  const bool peer_lost = failure_.front().fault == Fault::peer_lost;
  if (const std::optional<int> rank = states_.subject_of(failure_.front());
      rank && !(failed_rank_ && peer_lost)) {
    result.culprit = {.rank = *rank, .stage = states_.stage_of(*rank), .killed = killed_};
  }
  // Ranks whose Open MPI does not fit srun's PMIx each make a group of one.
  const bool apart = peer_lost || (attempt_.launcher == "srun" &&
                                   failure_.front().fault == Fault::missing_resource);
  result.unjoined = links().size() > 1 && apart && !killed_ && !states_.all_ready() &&
                    (!result.culprit || result.culprit->stage == Stage::joining);
  return result;
}

}  // namespace

AttemptResult supervise_trainer(const TrainerAttempt& attempt, const SignalQueue& signals,
                                AttemptListener& listener) {
  return TrainerSupervisor(attempt, signals, listener).run();
}

}  // namespace gpurun
