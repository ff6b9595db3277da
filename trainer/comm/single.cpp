#include "trainer/comm/communicator.h"

namespace gpurun {
namespace {

class SingleCommunicator final : public Communicator {
 public:
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 1; }
  void sum(std::span<float> /*values*/) override {}
  void sum(std::span<double> /*values*/) override {}
  void start_sum(std::span<float> /*values*/) override {}
  void advance_sums() override {}
  void finish_sums() override {}
  void broadcast(std::span<std::byte> /*bytes*/) override {}
  void close() override {}
};

}  // namespace

std::unique_ptr<Communicator> make_single_communicator() {
  return std::make_unique<SingleCommunicator>();
}

}  // namespace gpurun
