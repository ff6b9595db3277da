#include "trainer/comm/communicator.h"

#include <atomic>

namespace gpurun {
namespace {

std::atomic<bool> is_waiting = false;

class SingleCommunicator final : public Communicator {
 public:
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 1; }
  void sum(std::span<float> /*values*/) override {}
  void sum(std::span<double> /*values*/) override {}
  void start(CollectiveKind /*kind*/, CollectiveValues /*values*/) override {}
  void advance() override {}
  void finish() override {}
  void broadcast(std::span<std::byte> /*bytes*/) override {}
  void close() override {}
};

}  // namespace

bool waits_for_peers() { return is_waiting.load(std::memory_order_relaxed); }

WaitingForPeers::WaitingForPeers() { is_waiting.store(true, std::memory_order_relaxed); }
WaitingForPeers::~WaitingForPeers() { is_waiting.store(false, std::memory_order_relaxed); }

std::unique_ptr<Communicator> make_single_communicator() {
  return std::make_unique<SingleCommunicator>();
}

}  // namespace gpurun
