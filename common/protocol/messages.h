#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/error.h"
#include "common/core/notice.h"
#include "common/protocol/assignment.h"
#include "common/protocol/events.h"
#include "common/protocol/fields.h"

// What a worker and the supervisor say to each other. The worker opens with Hello and is answered
// with Assign. It then sends Ready, and ends with Finished or Failed. Heartbeats go all the while.
namespace gpurun {

/// How often every process of a run shows that it is alive.
inline constexpr std::chrono::milliseconds kHeartbeatInterval{100};

struct Hello {
  static constexpr std::string_view kKind = "hello";
  int pid = 0;
  std::string version;
};
GPURUN_FIELDS(Hello, pid, version);

struct Assign {
  static constexpr std::string_view kKind = "assign";
  Assignment assignment;
};

/// The first step is next.
struct Ready {
  static constexpr std::string_view kKind = "ready";
};

/// It comes from a thread of its own, so a slow step does not hold it up. Its figures tell a slow
/// worker, whose CPU time grows, from a stuck one.
struct Heartbeat {
  static constexpr std::string_view kKind = "heartbeat";
  std::int64_t collectives = 0;      ///< `Communicator::collectives_entered`
  std::int64_t cpu_nanoseconds = 0;  ///< Of the training thread.
  bool waits = false;                ///< `waits_for_peers`

  bool operator==(const Heartbeat&) const = default;
};
GPURUN_FIELDS(Heartbeat, collectives, cpu_nanoseconds, waits);

/// What a worker is busy with, which decides what is to blame if it fails.
enum class Stage {
  joining,     ///< It starts, and meets the others over MPI.
  preparing,   ///< It sets up its device, up to the end of the first step.
  connecting,  ///< Within that, it starts NCCL.
  training,    ///< A step is done.
};

struct StageReached {
  static constexpr std::string_view kKind = "reached";
  Stage stage = Stage::joining;
};

/// From rank 0, at most once a heartbeat.
struct Progressed {
  static constexpr std::string_view kKind = "progressed";
  Progress progress;
};

/// From rank 0.
struct Measured {
  static constexpr std::string_view kKind = "measured";
  std::vector<MetricsRecord> measurements;
};

GPURUN_FIELDS(Notice, cause, message, remedy);

/// The worker has stepped down from the plan. Several ranks may say the same.
struct FellBack {
  static constexpr std::string_view kKind = "fell_back";
  Notice notice;
};

/// The next bytes of a file that the rank saves.
struct SavePiece {
  static constexpr std::string_view kKind = "save_piece";
  SavedFile file = SavedFile::checkpoint;
  std::string bytes;
};

/// The most of a rank's pieces that are ever on their way to the disk, in all processes together.
inline constexpr std::int64_t kMostPiecesInFlight = 32;

/// To a rank: so many more of its pieces have left the memory.
struct PiecesTaken {
  static constexpr std::string_view kKind = "pieces_taken";
  std::int64_t count = 0;
};
GPURUN_FIELDS(PiecesTaken, count);

/// From rank 0.
struct Saved {
  static constexpr std::string_view kKind = "saved";
  CheckpointEnd end;
};

/// Asks for a part of a tensor of the checkpoint to go on from, and is answered with Fetched.
struct Fetch {
  static constexpr std::string_view kKind = "fetch";
  std::string tensor;
  std::int64_t first = 0;
  std::int64_t count = 0;
};
GPURUN_FIELDS(Fetch, tensor, first, count);

struct Fetched {
  static constexpr std::string_view kKind = "fetched";
  std::string floats;
};

/// Asks a worker to make a checkpoint and finish early.
struct Stop {
  static constexpr std::string_view kKind = "stop";
};

struct Finished {
  static constexpr std::string_view kKind = "finished";
  TrainingOutcome outcome;
};

struct Failed {
  static constexpr std::string_view kKind = "failed";
  std::vector<Diagnosis> diagnoses;
};

void describe(Fields fields, Assign& assign);
void describe(Fields fields, StageReached& reached);
void describe(Fields fields, Progressed& progressed);
void describe(Fields fields, Measured& measured);
void describe(Fields fields, FellBack& fell_back);
void describe(Fields fields, SavePiece& piece);
void describe(Fields fields, Saved& saved);
void describe(Fields fields, Fetched& fetched);
void describe(Fields fields, Finished& finished);
void describe(Fields fields, Failed& failed);

}  // namespace gpurun
