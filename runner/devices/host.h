#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace gpurun {

/// The part of one NUMA node that lies within the affinity mask.
struct NumaNode {
  std::vector<int> cpus;  ///< The system's numbers of its hardware threads.
  int cores = 0;          ///< Physical.
};

/// One IPv4 address of a network interface.
struct NetworkInterface {
  std::string name;
  std::uint32_t address = 0;  ///< In the host's byte order.
  int prefix = 0;             ///< The length of its subnet's mask.
  bool reached = false;       ///< The ssh connection to or from the supervisor runs over it.

  bool operator==(const NetworkInterface&) const = default;
};

/// What one machine offers to a run. Every figure respects the limits that the run inherits.
struct Host {
  std::string name;
  std::string cpu_name;
  bool multiplies_bf16 = false;     ///< Its processor has AVX-512 BF16, as all with AMX do.
  std::vector<NumaNode> nodes;      ///< At least one, and none is empty.
  std::optional<double> cpu_quota;  ///< The cgroup's or Slurm's, in CPUs.
  bool allocated = false;           ///< The quota is Slurm's.
  std::int64_t available_bytes = 0;
  std::optional<std::filesystem::path> mpirun;  ///< Open MPI's launcher.
  std::vector<NetworkInterface> interfaces;     ///< Those that are up, less the loopback.

  [[nodiscard]] int cpus() const;
  [[nodiscard]] int cores() const;
};

[[nodiscard]] Host probe_host();
[[nodiscard]] std::string host_name();
/// The first of these programs in the first folder of PATH that has any.
[[nodiscard]] std::optional<std::filesystem::path> find_program(
    const std::vector<std::string>& names);

/// For `Host::interfaces`.
[[nodiscard]] std::vector<NetworkInterface> probe_interfaces();

}  // namespace gpurun
