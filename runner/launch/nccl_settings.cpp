#include "runner/launch/nccl_settings.h"

#include <algorithm>
#include <iterator>

namespace gpurun {

std::vector<Variable> nccl_switches(Rung rung) {
  std::vector<Variable> variables;
  if (rung >= Rung::no_peer_to_peer)
    variables = {{"NCCL_P2P_DISABLE", "1"}, {"NCCL_NVLS_ENABLE", "0"}};
  if (rung >= Rung::no_shared_memory) variables.push_back({"NCCL_SHM_DISABLE", "1"});
  return variables;
}

std::vector<Variable> nccl_settings(Rung rung, const std::string& interface) {
  std::vector<Variable> variables = {
      // On one host NCCL needs no port that others can reach. "=" asks for the whole name.
      {.name = "NCCL_RAS_ENABLE", .value = "0", .yields = true},
      {.name = "NCCL_SOCKET_IFNAME",
       .value = interface.empty() ? "lo" : "=" + interface,
       .yields = true},
      // Otherwise each of its algorithms connects at its first use: with no deadline, and after
      // the arena has taken the memory.
      {.name = "NCCL_RUNTIME_CONNECT", .value = "0", .yields = true}};
  if (interface.empty())
    variables.push_back({.name = "NCCL_IB_DISABLE", .value = "1", .yields = true});
  std::ranges::move(nccl_switches(rung), std::back_inserter(variables));
  if (rung >= Rung::no_shared_memory) variables.push_back({"NCCL_NET", "Socket"});
  return variables;
}

}  // namespace gpurun
