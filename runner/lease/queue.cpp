#include "runner/lease/queue.h"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "common/text/formatting.h"

namespace gpurun {

std::int64_t lease_hash(std::string_view text, std::int64_t seed) {
  return static_cast<std::int64_t>(
      XXH64(text.data(), text.size(), static_cast<XXH64_hash_t>(seed)) >> 1U);
}

std::int64_t lease_key(const std::string& uuid, const Lessee& lessee,
                       std::span<const Claim> claims) {
  std::int64_t key = lease_hash(uuid, lease_hash(lessee.scope));
  while (true) {
    const auto outer = std::ranges::find_if(claims, [&](const Claim& claim) {
      return claim.kind == Claim::Kind::holds && claim.gpu == key &&
             std::ranges::count(lessee.within, claim.run) > 0;
    });
    if (outer == claims.end()) break;
    key = lease_hash(std::to_string(outer->run), key);
  }
  return key;
}

Tenancy tenancy_of(std::int64_t key, const Lessee& lessee, std::span<const Claim> claims) {
  Tenancy tenancy;
  for (const Claim& claim : claims) {
    if (claim.gpu != key) continue;
    if (claim.has_seat()) {
      tenancy.holders.push_back(claim);
      tenancy.has_seat = tenancy.has_seat && claim.runs_per_gpu == lessee.runs_per_gpu &&
                         std::ssize(tenancy.holders) < lessee.runs_per_gpu;
    } else if (claim.kind == Claim::Kind::waits &&
               std::pair(claim.since, claim.run) < std::pair(lessee.ticket, lessee.run)) {
      tenancy.ahead.push_back(claim);
    }
  }
  const auto is_leaving = [&](const Claim& claim) {
    return claim.kind == Claim::Kind::tests || claim.run == lessee.run;
  };
  tenancy.is_about_to_open = !tenancy.has_seat && tenancy.ahead.empty() &&
                             std::ranges::all_of(tenancy.holders, is_leaving);
  return tenancy;
}

std::string describe_tenancy(const Tenancy& tenancy) {
  if (!tenancy.has_seat) return "held by " + joined(tenancy.holders, " and ", describe_claimant);
  if (tenancy.ahead.empty()) return "";
  return "promised to " + describe_claimant(tenancy.ahead.front());
}

}  // namespace gpurun
