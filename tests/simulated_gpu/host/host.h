#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace gpurun::simulated {

/// One simulated card, or a MIG instance of one. Sizes are in bytes.
struct Card {
  int index = 0;  // Its place in the list given to simulate-gpus; for an instance, beyond the list.
  std::string name;
  std::string uuid;  // "GPU-...", or for an instance "MIG-..."
  int pci_bus = 0;
  int major = 0;  // Compute capability.
  int minor = 0;
  int multiprocessors = 0;
  std::size_t memory = 0;
  std::size_t free = 0;         // What other programs leave.
  std::size_t allocatable = 0;  // What a process really gets; below `free` on a card that shrinks.
  std::size_t dies_after = 0;   // Kernels and library calls in one process; 0 for never.
  bool full = false;
  bool asleep = false;
  bool hangs = false;
  bool wrong = false;  // Its results are wrong: the libraries' too.
  bool exclusive = false;
  bool slow = false;  // Its work takes time on the wall, whatever else the host does.
  bool throttled = false;
  bool divided = false;          // It is in MIG mode, so only its instances compute.
  const Card* parent = nullptr;  // Of an instance.
  std::string only_while;        // A file, without which the card is idle and sound.

  [[nodiscard]] bool has_recovered() const;
};

/// The machine that scripts/simulate-gpus describes in the environment.
struct Host {
  std::vector<Card> cards;  // The physical ones.
  std::vector<Card> instances;
  std::string driver;     // "580.95.05"
  int cuda_version = 0;   // The driver's: 13000 for CUDA 13.0.
  int library_major = 0;  // The libraries' CUDA major: 12, 13, or 0 where none can run.
  std::string faults;     // As given to --fault.
  std::string record;     // The folder given to --record.
  std::string journal;    // The folder given to --journal.
  std::string session;    // Tells this simulation's processes from another's.
  unsigned seed = 0;
};

[[nodiscard]] const Host& host();

[[nodiscard]] std::vector<const Card*> instances_of(const Card& card);

/// Whether `--fault` named it.
[[nodiscard]] bool has_fault(std::string_view name);

}  // namespace gpurun::simulated
#pragma GCC visibility pop
