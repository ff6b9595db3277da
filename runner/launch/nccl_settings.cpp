#include "runner/launch/nccl_settings.h"

#include <algorithm>
#include <iterator>

namespace gpurun {

std::vector<EnvVariable> nccl_switches(AllReduceMode all_reduce) {
  std::vector<EnvVariable> variables;
  if (all_reduce >= AllReduceMode::no_peer_to_peer)
    variables = {{"NCCL_P2P_DISABLE", "1"}, {"NCCL_NVLS_ENABLE", "0"}};
  if (all_reduce >= AllReduceMode::no_shared_memory) variables.push_back({"NCCL_SHM_DISABLE", "1"});
  return variables;
}

std::vector<EnvVariable> nccl_settings(AllReduceMode all_reduce, const std::string& interface) {
  std::vector<EnvVariable> variables = {
      {.name = "NCCL_RAS_ENABLE", .value = "0", .is_default = true},
      // "=" asks for the whole name. On one host NCCL needs no port that others can reach, whatever
      // network a site's profile names for jobs on several.
      {.name = "NCCL_SOCKET_IFNAME",
       .value = "=" + (interface.empty() ? "lo" : interface),
       .is_default = !interface.empty()},
      // Otherwise each of its algorithms connects at its first use: with no deadline, and after
      // the arena has taken the memory.
      {.name = "NCCL_RUNTIME_CONNECT", .value = "0", .is_default = true}};
  if (interface.empty()) {
    variables.insert(variables.end(), {{"NCCL_IB_DISABLE", "1"}, {"NCCL_NET_PLUGIN", "none"}});
  }
  std::ranges::move(nccl_switches(all_reduce), std::back_inserter(variables));
  if (interface.empty() || all_reduce >= AllReduceMode::no_shared_memory) {
    variables.push_back({"NCCL_NET", "Socket"});
  }
  return variables;
}

void drop_nccl_address(ProcessSpec& command) {
  constexpr const char* kName = "NCCL_COMM_ID";
  std::erase_if(command.environment, [](const EnvVariable& one) { return one.name == kName; });
  command.unset.emplace_back(kName);
}

}  // namespace gpurun
