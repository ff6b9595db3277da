#include "runner/lease/gpu_lease.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "runner/job/job.h"

namespace gpurun {
namespace {

std::string seat_name(std::int64_t key, std::int64_t seats, std::int64_t seat) {
  return fmt::format("gpurun/1/seat/{:x}/{}/{}", key, seats, seat);
}

/// Whether a run with another `runs_per_gpu` has the GPU. Each asks after it has taken its seat, so
/// of two that come at once, one at least sees the other.
bool is_divided_otherwise(std::int64_t key, std::int64_t own_seats) {
  for (std::int64_t seats = 1; seats <= ResourcesSpec::kMostRunsPerGpu; ++seats) {
    for (std::int64_t seat = 0; seat < seats && seats != own_seats; ++seat) {
      if (SocketName::is_taken(seat_name(key, seats, seat))) return true;
    }
  }
  return false;
}

Claim claim_of(const Lessee& lessee, Claim::Kind kind, std::int64_t key) {
  return {.kind = kind,
          .gpu = key,
          .runs_per_gpu = lessee.runs_per_gpu,
          .run = lessee.run,
          .since = lessee.ticket,
          .user = ::getuid(),
          .pid = lessee.pid != 0 ? lessee.pid : ::getpid(),
          .pid_namespace = own_pid_namespace()};
}

}  // namespace

bool GpuLease::take(const Lessee& lessee, const std::vector<std::string>& uuids, GpuCount count) {
  keep_only(uuids);
  struct Vacancy {
    const std::string* uuid;
    std::size_t neighbours;
  };
  const std::vector<Claim> claims = read_claims();
  std::vector<Vacancy> vacancies;
  for (const std::string& uuid : uuids) {
    const Tenancy tenancy = tenancy_of(lease_key(uuid, lessee, claims), lessee, claims);
    if (!holds(uuid) && tenancy.is_open()) vacancies.push_back({&uuid, tenancy.holders.size()});
  }
  if (std::ssize(seats_) + std::ssize(vacancies) >= count.least) {
    std::ranges::stable_sort(vacancies, {}, &Vacancy::neighbours);
    for (const Vacancy& vacancy : vacancies) {
      if (std::ssize(seats_) < count.most) take_seat(lessee, *vacancy.uuid, claims);
    }
  }
  if (std::ssize(seats_) >= count.least) return true;
  seats_.clear();
  return false;
}

/// The claims only give the order and the names. It is the seat that keeps two runs apart.
void GpuLease::take_seat(const Lessee& lessee, const std::string& uuid,
                         std::span<const Claim> claims) {
  const std::int64_t key = lease_key(uuid, lessee, claims);
  Lessee alone = lessee;
  std::erase(alone.within, lessee.run);
  const std::int64_t outer_key = lease_key(uuid, alone, claims);
  for (std::int64_t seat = 0; seat < lessee.runs_per_gpu; ++seat) {
    std::optional<SocketName> lock = SocketName::take(seat_name(key, lessee.runs_per_gpu, seat));
    if (!lock) continue;
    if (is_divided_otherwise(key, lessee.runs_per_gpu)) return;
    Claim claim =
        claim_of(lessee, lessee.only_tests ? Claim::Kind::tests : Claim::Kind::holds, key);
    claim.since = microseconds_now();
    Seat taken{.lock = std::move(*lock), .claim = publish_claim(claim)};
    claim.gpu = outer_key;
    if (outer_key != key) taken.outer_claim = publish_claim(claim);
    seats_.emplace(uuid, std::move(taken));
    return;
  }
}

void GpuLease::keep_only(const std::vector<std::string>& uuids) {
  std::erase_if(seats_,
                [&](const auto& seat) { return std::ranges::count(uuids, seat.first) == 0; });
}

void GpuLease::queue(const Lessee& lessee, const std::vector<std::string>& uuids, std::int64_t gpus,
                     bool yields) {
  const std::vector<Claim> claims = read_claims();
  decltype(places_) places;
  for (const std::string& uuid : uuids) {
    if (holds(uuid)) continue;
    Claim claim = claim_of(lessee, yields ? Claim::Kind::yields : Claim::Kind::waits,
                           lease_key(uuid, lessee, claims));
    claim.gpus = gpus;
    // One that stands is kept, so that no later run slips through a gap.
    auto standing = places_.extract(spell_claim(claim));
    places[spell_claim(claim)] = standing ? std::move(standing.mapped()) : publish_claim(claim);
  }
  places_ = std::move(places);
}

std::vector<std::string> GpuLease::held() const {
  std::vector<std::string> uuids;
  uuids.reserve(seats_.size());
  for (const auto& seat : seats_) uuids.push_back(seat.first);
  return uuids;
}

std::vector<Tenancy> GpuLease::look(const Lessee& lessee,
                                    const std::vector<std::string>& uuids) const {
  const std::vector<Claim> claims = read_claims();
  std::vector<Tenancy> tenancies;
  tenancies.reserve(uuids.size());
  for (const std::string& uuid : uuids) {
    tenancies.push_back(holds(uuid) ? Tenancy{}
                                    : tenancy_of(lease_key(uuid, lessee, claims), lessee, claims));
  }
  return tenancies;
}

}  // namespace gpurun
