#pragma once

#include <cstddef>
#include <vector>

#include "tests/simulated_gpu/host/host.h"

namespace gpurun::simulated {

/// Shows this process to NVML in other processes, as a user of a card. It is an anonymous file that
/// they find under /proc, so it goes with the process, however that ends.
class Presence {
 public:
  explicit Presence(const Card& card);
  Presence(const Presence&) = delete;
  Presence& operator=(const Presence&) = delete;
  ~Presence();

  void show(std::size_t bytes) const;

 private:
  int file_;
};

struct Holder {
  unsigned pid;
  std::size_t bytes;
};

/// The processes of this simulation that have a context on the card.
[[nodiscard]] std::vector<Holder> holders_of(const Card& card);

}  // namespace gpurun::simulated
