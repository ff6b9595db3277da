#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/protocol/fields.h"
#include "runner/supervise/command_workers.h"

// What the nodes of a `Rendezvous` say to each other after their `Handshake`. None of it is ever
// run.
namespace gpurun::node_protocol {

/// Before each attempt, to node 0. Answered with RanksAssigned or Refused.
struct Join {
  static constexpr std::string_view kKind = "join";
  std::string nodes;  ///< As --nnodes has them: "2", or "1:4".
  std::optional<int> node;
  int workers = 0;
};

struct RanksAssigned {
  static constexpr std::string_view kKind = "seated";
  int node = 0;
  int first_rank = 0;
  int workers = 0;  ///< Of all nodes.
  int port = 0;
  int nodes = 0;
  std::string address;  ///< For `MASTER_ADDR`; empty for the one at which node 0 was reached.
};

struct Refused {
  static constexpr std::string_view kKind = "refused";
  std::string cause;
  std::string remedy;
};

/// Node 0 passes the first of an attempt on to all.
struct NodeFailed {
  static constexpr std::string_view kKind = "broken";
  CommandFailure failure;
};

/// The sender's workers have ended well.
struct Done {
  static constexpr std::string_view kKind = "done";
  bool all = false;  ///< So have those of every node, which only node 0 knows.
};

GPURUN_FIELDS(Join, nodes, node, workers);
GPURUN_FIELDS(RanksAssigned, node, first_rank, workers, port, nodes, address);
GPURUN_FIELDS(Refused, cause, remedy);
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
