#include "trainer/train/algorithms.h"

#include <algorithm>
#include <sstream>
#include <string>
#include "trainer/train/gather.h"

namespace gpurun {

AlgorithmChoices agree_on_algorithms(Replica& replica, Backend& backend,
                                     Communicator& communicator) {
  if (!replica.role().gpu) return {};
  const AlgorithmChoices own = backend.algorithms();
  std::ostringstream text;
  for (const auto& [operation, name] : own) text << operation << '\n' << name << '\n';

  AlgorithmChoices agreed;
  std::istringstream all(gather_texts(text.str(), communicator));
  for (std::string operation, name; std::getline(all, operation) && std::getline(all, name);)
    agreed.try_emplace(operation, name);
  if (!std::ranges::includes(agreed, own)) {
    backend.prefer(agreed);
    replica.compile_programs();
  }
  return agreed;
}

}  // namespace gpurun
