#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runner/lease/claim.h"

// Whose turn it is on a GPU. Pure functions of the claims.
namespace gpurun {

/// A run, as the queues of all its hosts know it.
struct Lessee {
  /// Only runs of one scope see each other. It is empty but within a Slurm job, or by the user's
  /// wish.
  std::string scope;
  std::int64_t run = 0;
  /// When it began, as `Claim::since`. All hosts order their queues by this one number, so no two
  /// runs wait for each other.
  std::int64_t ticket = 0;
  std::int64_t runs_per_gpu = 1;
  std::int64_t pid = 0;  ///< Of its gpurun, if that is on this host.
  /// The runs whose leases it may use, such as that of the `command` that has started it.
  std::vector<std::int64_t> within;
  bool only_tests = false;  ///< As in `Claim::Kind`.
};

/// A number for a text, which is the same in all releases and not negative.
[[nodiscard]] std::int64_t lease_hash(std::string_view text, std::int64_t seed = 0);

/// What stands for the GPU in the claims of the lessee and its peers. Runs within another's lease
/// have a key of their own, so they take turns among themselves and ignore all others.
[[nodiscard]] std::int64_t lease_key(const std::string& uuid, const Lessee& lessee,
                                     std::span<const Claim> claims);

/// How a GPU looks to a run that does not hold it.
struct Tenancy {
  std::vector<Claim> holders;
  std::vector<Claim> ahead;  ///< The runs that came earlier, and wait for it.
  bool has_seat = true;      ///< The holders leave room for this run.
  /// It will soon be open: those in the way only test it, or are an ending agent of this very run.
  bool is_about_to_open = false;

  [[nodiscard]] bool is_open() const { return has_seat && ahead.empty(); }
};

[[nodiscard]] Tenancy tenancy_of(std::int64_t key, const Lessee& lessee,
                                 std::span<const Claim> claims);

/// "held by ada (process 4242)", or "promised to" the first that waits. Empty if it is open.
[[nodiscard]] std::string describe_tenancy(const Tenancy& tenancy);

}  // namespace gpurun
