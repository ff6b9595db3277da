#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runner/lease/queue.h"

namespace gpurun {

/// How many GPUs of a host a run takes.
struct GpuCount {
  static constexpr std::int64_t kAll = std::numeric_limits<std::int32_t>::max();
  std::int64_t least = 0;
  std::int64_t most = 0;
};

/// The GPUs that one run holds on this host, and its place in their queues. Both end with this
/// object or its process. Nothing here waits.
class GpuLease {
 public:
  /// Makes the lease the first `count.most` of `uuids` that are held already or open, or nothing if
  /// there are not `count.least`: a run that held some while it waited for more could deadlock.
  /// Where GPUs are shared, the emptier ones go first. Returns whether there were enough.
  bool take(const Lessee& lessee, const std::vector<std::string>& uuids, GpuCount count);
  void keep_only(const std::vector<std::string>& uuids);

  /// Keeps later runs off these GPUs, unless it `yields`. It replaces the earlier place.
  void queue(const Lessee& lessee, const std::vector<std::string>& uuids, std::int64_t gpus,
             bool yields);
  void leave_queue() { places_.clear(); }

  [[nodiscard]] bool holds(const std::string& uuid) const { return seats_.contains(uuid); }
  [[nodiscard]] std::vector<std::string> held() const;
  /// How the GPUs look now, in their order. One that is held looks open.
  [[nodiscard]] std::vector<Tenancy> look(const Lessee& lessee,
                                          const std::vector<std::string>& uuids) const;

 private:
  struct Seat {
    SocketName lock;
    std::optional<SocketName> claim;
    /// For a seat within that of another process of the same run, which may end first.
    std::optional<SocketName> outer_claim;
  };

  void take_seat(const Lessee& lessee, const std::string& uuid, std::span<const Claim> claims);

  std::map<std::string, Seat> seats_;                        ///< By UUID.
  std::map<std::string, std::optional<SocketName>> places_;  ///< By the claim's spelling.
};

}  // namespace gpurun
