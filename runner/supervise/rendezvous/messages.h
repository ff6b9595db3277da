#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/protocol/fields.h"
#include "common/protocol/messages.h"
#include "runner/supervise/command_workers.h"

// What the nodes of a `Rendezvous` say to each other after their `Handshake`. None of it is ever
// run.
namespace gpurun::node_protocol {

/// How often the nodes of an elastic job show that they are alive, and waiting ones are told why.
inline constexpr std::chrono::milliseconds kPulse{500};

/// Before each attempt, to node 0. Answered with RanksAssigned or Dismissed.
struct Join {
  static constexpr std::string_view kKind = "join";
  std::string nodes;  ///< As --nnodes has them: "2", or "1:4".
  std::optional<int> node;
  int workers = 0;
  std::string host;           ///< Its name, for messages.
  std::int64_t restarts = 0;  ///< Node 0's count is the job's.
};

/// From node 0, again and again until that answer.
struct Waiting {
  static constexpr std::string_view kKind = "waiting";
  std::string what;        ///< As in "waiting for ...".
  bool too_few = true;     ///< Nodes are missing, so the join timeout runs.
  bool spare = false;      ///< The job runs, and has no room.
  bool under_way = false;  ///< The job has had an attempt.
};

struct RanksAssigned {
  static constexpr std::string_view kKind = "seated";
  int node = 0;
  int first_rank = 0;
  int workers = 0;  ///< Of all nodes.
  int port = 0;
  int nodes = 0;
  std::string address;  ///< For `MASTER_ADDR`; empty for the one at which node 0 was reached.
  std::int64_t restarts = 0;
  std::string changes;  ///< Who has come or gone since the last attempt.
};

/// From node 0: the node has no part in any further attempt, for the one reason given.
using Dismissed = Failed;

[[nodiscard]] inline Frame dismissal(Diagnosis reason) {
  return encode(Dismissed{.diagnoses = {std::move(reason)}});
}

/// Node 0 passes the first of an attempt on to all. In an elastic job that only stops the workers,
/// and FailureStands or Regroup follows; and one that is `lasting` means that its sender leaves.
struct NodeFailed {
  static constexpr std::string_view kKind = "broken";
  CommandFailure failure;
};

/// In an elastic job: the sender's workers were told to stop, and are gone.
struct Halted {
  static constexpr std::string_view kKind = "halted";
};

/// Every node has Halted, so the failure was not the effect of losing one.
struct FailureStands {
  static constexpr std::string_view kKind = "failure_stands";
};

/// The workers are to stop, and to start again with other nodes. It costs no restart.
struct Regroup {
  static constexpr std::string_view kKind = "regroup";
  std::string reason;
};

/// The sender's workers have ended well.
struct Done {
  static constexpr std::string_view kKind = "done";
  bool all = false;  ///< So have those of every node, which only node 0 knows.
};

GPURUN_FIELDS(Join, nodes, node, workers, host, restarts);
GPURUN_FIELDS(Waiting, what, too_few, spare, under_way);
GPURUN_FIELDS(RanksAssigned, node, first_rank, workers, port, nodes, address, restarts, changes);
GPURUN_FIELDS(Regroup, reason);
GPURUN_FIELDS(Done, all);

inline void describe(Fields fields, NodeFailed& broken) {
  CommandFailure& failure = broken.failure;
  if (fields.reading()) failure.diagnosis.fault = Fault::peer_lost;
  fields("where", failure.diagnosis.where);
  fields("cause", failure.diagnosis.cause);
  fields("remedy", failure.diagnosis.remedy);
  fields("kind", failure.kind);
  fields("rank", failure.rank);
  fields("code", failure.code);
  fields("lasting", failure.lasting);
}

}  // namespace gpurun::node_protocol
