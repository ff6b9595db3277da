#include "runner/lease/claim.h"

#include <fmt/core.h>
#include <pwd.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <map>
#include <tuple>

#include "runner/devices/system_file.h"

namespace gpurun {
namespace {

/// Releases that run side by side on a host must agree on this form, which the 1 is the version of.
constexpr std::string_view kClaimPrefix = "gpurun/1/";
constexpr std::array<std::string_view, 4> kKindNames = {"h", "t", "w", "y"};
constexpr std::array kNumbers = {&Claim::gpu,   &Claim::runs_per_gpu, &Claim::run,
                                 &Claim::since, &Claim::gpus,         &Claim::user,
                                 &Claim::pid,   &Claim::pid_namespace};

}  // namespace

bool Claim::is_in_sight() const { return pid_namespace == own_pid_namespace(); }

std::string spell_claim(const Claim& claim) {
  std::string name(kKindNames.at(static_cast<std::size_t>(claim.kind)));
  for (const auto number : kNumbers) name += fmt::format("/{:x}", claim.*number);
  return name;
}

std::optional<Claim> parse_claim(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, '/');
  if (parts.size() != kNumbers.size() + 1) return std::nullopt;
  const auto* kind = std::ranges::find(kKindNames, parts.front());
  if (kind == kKindNames.end()) return std::nullopt;
  Claim claim{.kind = static_cast<Claim::Kind>(kind - kKindNames.begin())};
  for (std::size_t i = 0; i < kNumbers.size(); ++i) {
    const std::string_view digits = parts[i + 1];
    std::int64_t& number = claim.*kNumbers.at(i);
    const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), number, 16);
    if (failure != std::errc{} || end != digits.end() || number < 0) return std::nullopt;
  }
  return claim;
}

std::optional<SocketName> publish_claim(const Claim& claim) {
  return SocketName::take(std::string(kClaimPrefix) + spell_claim(claim));
}

std::vector<Claim> read_claims() {
  std::vector<Claim> claims;
  for (const std::string& name : SocketName::list(kClaimPrefix)) {
    if (const std::optional<Claim> claim = parse_claim(name)) claims.push_back(*claim);
  }
  std::ranges::sort(claims, {}, [](const Claim& one) { return std::tie(one.since, one.run); });
  return claims;
}

std::int64_t own_pid_namespace() {
  struct stat about {};
  return ::stat("/proc/self/ns/pid", &about) == 0 ? static_cast<std::int64_t>(about.st_ino) : 0;
}

std::int64_t microseconds_now() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

std::string user_of(const Claim& claim) {
  // A run that waits asks ten times a second, and the answer may come from a directory server.
  static std::map<std::int64_t, std::string> names;
  const auto [known, is_new] = names.try_emplace(claim.user);
  if (is_new) {
    const passwd* user = ::getpwuid(static_cast<uid_t>(claim.user));
    known->second = user != nullptr ? user->pw_name : fmt::format("user {}", claim.user);
  }
  return known->second;
}

std::string describe_claimant(const Claim& claim) {
  return claim.is_in_sight() ? fmt::format("{} (process {})", user_of(claim), claim.pid)
                             : user_of(claim) + " (across a container's bounds)";
}

}  // namespace gpurun
