#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runner/lease/socket_name.h"

namespace gpurun {

/// What one run tells all users of a host about one GPU. It is spelled out in a `SocketName`, so it
/// can be read while the run is suspended, and ends with it. It has only numbers: nothing of the
/// job is given away, and no text of another user's is ever shown.
struct Claim {
  enum class Kind {
    holds,
    tests,  ///< It holds the GPU only for a moment, which others wait out.
    waits,
    /// It waits, but for a program that is no gpurun, and lets later runs go first meanwhile.
    yields,
  };
  Kind kind = Kind::holds;
  std::int64_t gpu = 0;  ///< See `lease_key`.
  std::int64_t runs_per_gpu = 1;
  std::int64_t run = 0;    ///< As in `Lessee`.
  std::int64_t since = 0;  ///< In microseconds of the system's clock. It orders those that wait.
  std::int64_t gpus = 0;   ///< How many it waits for.
  std::int64_t user = 0;
  std::int64_t pid = 0;
  std::int64_t pid_namespace = 0;

  [[nodiscard]] bool has_seat() const { return kind == Kind::holds || kind == Kind::tests; }
  /// Whether `pid` means the same process here.
  [[nodiscard]] bool is_in_sight() const;
  bool operator==(const Claim&) const = default;
};

[[nodiscard]] std::string spell_claim(const Claim& claim);
/// Nothing for a name that is not of this form.
[[nodiscard]] std::optional<Claim> parse_claim(std::string_view name);

/// The claim stands for as long as the result lives.
[[nodiscard]] std::optional<SocketName> publish_claim(const Claim& claim);
/// All on this host, oldest first.
[[nodiscard]] std::vector<Claim> read_claims();

[[nodiscard]] std::int64_t own_pid_namespace();
[[nodiscard]] std::int64_t microseconds_now();

/// The name of the claim's user, or else the number.
[[nodiscard]] std::string user_of(const Claim& claim);
/// "ada (process 4242)"
[[nodiscard]] std::string describe_claimant(const Claim& claim);

}  // namespace gpurun
