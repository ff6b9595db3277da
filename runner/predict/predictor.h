#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runner/devices/gpu_survey.h"
#include "runner/devices/host.h"
#include "runner/job/job.h"
#include "runner/predict/model_process.h"
#include "runner/report/console.h"
#include "runner/supervise/cluster.h"
#include "trainer/predict/stored_model.h"

namespace gpurun {

/// Computes a model's outputs, and says where. It turns to a GPU once the rows are worth the wait
/// for one; from a GPU that fails it steps down to the next, and then to the CPU, without losing a
/// row. Its arguments must outlive it.
class Predictor {
 public:
  struct Options {
    ResourcesSpec::Device device = ResourcesSpec::Device::automatic;
    bool quiet = false;             ///< Tell only of steps down.
    std::vector<std::string> gpus;  ///< Those that it may choose from, as in a job; empty for all.
  };

  /// `weights` are the bytes of the file of these `models`, which `where` names.
  Predictor(std::span<const StoredModel> models, std::string_view weights, std::string where,
            Options options, Console& console);

  /// The threads that this process may use.
  [[nodiscard]] int threads() const { return threads_; }
  /// How many rows `compute` should be given, while there are as many.
  [[nodiscard]] std::int64_t chunk_rows() const;
  /// Says how many rows will come in all, each for every one of the models.
  void expect(std::int64_t rows) { expected_rows_ = rows * std::ssize(models_); }
  /// One model's outputs for whole records of its own, row after row.
  [[nodiscard]] std::vector<float> compute(const std::string& inputs, std::size_t member = 0);
  /// The outputs of the models' average, as the first would give them. `inputs` has the records of
  /// the same rows for each model.
  [[nodiscard]] std::vector<float> compute_average(std::span<const std::string> inputs);

 private:
  [[nodiscard]] bool is_worth_a_gpu(std::int64_t rows) const;
  [[nodiscard]] const GpuSurvey& lease_a_gpu();
  /// Takes the best GPU that is left, or else the CPU.
  void choose_device();
  void use_cpu(const std::string& reason);
  void use_gpu(const Gpu& gpu);
  void start(OpenModel open, const std::string& description);
  void step_down(const Gpu& gpu, const Error& error);
  void announce(const Notice& fallback);

  std::span<const StoredModel> models_;
  const StoredModel& model_;  ///< The first, which the others are much like.
  std::string_view weights_;
  std::string where_;
  Options options_;
  Console& console_;
  Job job_;                         ///< What the cluster is asked for.
  std::optional<Cluster> cluster_;  ///< Its agent holds the lease, which outlasts the process.
  Hardware hardware_;
  std::optional<ModelProcess> process_;
  Host host_;
  int threads_;
  std::int64_t batch_rows_;
  double row_operations_;

  bool opened_ = false;
  std::optional<Gpu> gpu_;
  std::vector<Notice> announced_;
  std::int64_t expected_rows_ = 0;
  std::int64_t rows_ = 0;  ///< Done, counting a row once for each model.
  bool singly_ = true;
};

}  // namespace gpurun
