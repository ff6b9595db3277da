#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "common/protocol/channel.h"
#include "runner/launch/child.h"
#include "runner/launch/pipe.h"
#include "trainer/predict/messages.h"

namespace gpurun {

/// A `gpurun-trainer` that computes one model's outputs on one device. It ends with this object.
class ModelProcess {
 public:
  /// Starts the program, which loads its libraries while the caller does other work.
  ModelProcess();
  ModelProcess(const ModelProcess&) = delete;
  ModelProcess& operator=(const ModelProcess&) = delete;
  ~ModelProcess();

  /// Once, before `compute`.
  void open(OpenModel model);
  /// Throws if the process fails, ends or has not answered within `timeout`.
  [[nodiscard]] std::vector<float> compute(Compute request, std::chrono::duration<double> timeout,
                                           const std::function<void(const Notice&)>& fell_back);

 private:
  explicit ModelProcess(SocketPair sockets);
  [[noreturn]] void report_end();

  Child child_;
  std::optional<Channel> channel_;
  bool busy_ = false;
};

}  // namespace gpurun
