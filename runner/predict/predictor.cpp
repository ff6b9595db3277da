#include "runner/predict/predictor.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/core/units.h"
#include "common/core/version.h"
#include "common/text/error_text.h"
#include "common/text/escape.h"
#include "runner/plan/cpu_assignment.h"
#include "runner/plan/gpu_choice.h"
#include "runner/plan/gpu_plan.h"
#include "runner/supervise/gpu_reservation.h"
#include "trainer/predict/average.h"

namespace gpurun {
namespace {

using Device = ResourcesSpec::Device;

/// A few cores take about a second for this, which is less than testing and starting a GPU takes.
constexpr double kOperationsWorthAGpu = 1e11;
/// From this many rows on, a model that was scored in TF32 gets a GPU, to round as it did then.
constexpr std::int64_t kRowsOfATestSet = 32;
/// Filling a batch up with copies is not noticed below this.
constexpr double kOperationsUnnoticed = 5e9;
constexpr std::int64_t kChunkRows = 4096;
constexpr std::int64_t kChunkBytes = std::int64_t{4} << 20;
/// A device that is slower than this, after a start of `kStartSeconds`, counts as hung.
constexpr double kLeastOperationsPerSecond = 1e7;
constexpr double kStartSeconds = 90;

}  // namespace

Predictor::Predictor(std::span<const StoredModel> models, std::string_view weights,
                     std::string where, Options options, Console& console)
    : models_(models),
      model_(models.front()),
      weights_(weights),
      where_(std::move(where)),
      options_(std::move(options)),
      console_(console),
      process_(std::in_place),
      host_(probe_host()),
      threads_(divide_cpus({.workers = 1}, host_).threads),
      batch_rows_(model_.rows_at_once()),
      row_operations_(model_.operations_per_row()) {}

std::int64_t Predictor::chunk_rows() const {
  const std::int64_t row_bytes =
      model_.format().input_bytes() + model_.target().outputs() * std::int64_t{sizeof(float)};
  const std::int64_t rows = std::min(kChunkRows, kChunkBytes / row_bytes);
  return std::max<std::int64_t>(rows / batch_rows_, 1) * batch_rows_;
}

bool Predictor::is_worth_a_gpu(std::int64_t rows) const {
  return static_cast<double>(rows) * row_operations_ >= kOperationsWorthAGpu ||
         (model_.metadata().scoring.tf32 && rows >= kRowsOfATestSet);
}

void Predictor::announce(const Notice& fallback) {
  if (std::ranges::count(announced_, fallback) > 0) return;
  announced_.push_back(fallback);
  console_.announce(fallback);
}

void Predictor::start(OpenModel open, const std::string& description) {
  if (std::exchange(opened_, true)) process_.emplace();
  open.version = version();
  open.where = where_;
  open.weights = weights_;
  process_->open(std::move(open));
  if (options_.quiet) return;
  console_.print(
      fmt::format("Device{}: {}\n",
                  rows_ > 0 ? ", from row " + format_count(rows_ / std::ssize(models_) + 1) : "",
                  escape(description)));
}

void Predictor::use_cpu(const std::string& reason) {
  gpu_.reset();
  start({.threads = threads_},
        fmt::format("the CPU, with {}; {}", pluralize(threads_, "thread"), reason));
}

void Predictor::use_gpu(const Gpu& gpu) {
  gpu_ = gpu;
  const bool tf32 = model_.metadata().scoring.tf32 && gpu.capability >= kLeastReducedCapability;
  start({.gpu = gpu.uuid,
         .cublas = gpu.cublas.path,
         .cudnn = model_.network().uses_cudnn ? gpu.cudnn.path : "",
         .tf32 = tf32},
        fmt::format("{}, in {}", label_of(gpu), tf32 ? "tf32, as in training" : "fp32"));
}

/// Only `--device gpu` waits: the CPU will have finished long before somebody's training has.
const GpuSurvey& Predictor::lease_a_gpu() {
  if (!cluster_) {
    job_.resources = {.device = options_.device, .gpus = {.count = 1}};
    if (!options_.gpus.empty()) {
      job_.resources.gpus = {.listed = options_.gpus};
      job_.resources.workers = 1;
    }
    if (options_.device != Device::gpu) job_.resources.wait = std::chrono::seconds(0);
    cluster_.emplace(job_, Cluster::LinePrinter(), this_host_alone());
  }
  const auto survey = [&] {
    cluster_->request_survey(
        {.convolutions = model_.network().uses_cudnn, .collectives = false, .bf16 = false});
  };
  if (hardware_.hosts.empty()) {
    survey();
    cluster_->update(hardware_);
  }
  GpuReservation gpus(job_, *cluster_, hardware_, {.survey = survey, .judge = [](Hardware&) {}});
  if (!gpus.try_to_take()) {
    console_.print("Waiting for " + gpus.waiting_for() + ".\n");
    gpus.wait([] {});
  }
  return hardware_.hosts.front().survey;
}

void Predictor::choose_device() {
  const GpuSurvey& survey = lease_a_gpu();
  const ChosenGpus chosen = choose_gpus(job_.resources, survey);
  if (chosen.gpus.empty()) {
    if (options_.device == Device::gpu) {
      refuse_fallbacks(chosen.fallbacks, "", "--device is gpu, and no GPU can be used",
                       "leave --device out, to compute on what there is");
    }
    if (gpu_ || !opened_) use_cpu("no GPU can be used");
    for (const Notice& fallback : chosen.fallbacks) announce(fallback);
    return;
  }
  const Gpu& gpu = chosen.gpus.front();
  use_gpu(gpu);
  for (const Gpu& other : survey.gpus) {
    if (other.obstacle) announce(*other.obstacle);
  }
  for (const LibraryNotice& lack : survey.library_notices) {
    if (std::ranges::count(lack.uuids, gpu.uuid) > 0) announce(lack.notice);
  }
}

void Predictor::step_down(const Gpu& gpu, const Error& error) {
  const Diagnosis& failure = error.diagnoses().front();
  const Notice obstacle{
      .cause = std::string(name_of(failure.fault)),
      .message = fmt::format("{} failed: {}", label_of(gpu), with_place(failure)),
      .remedy = failure.remedy.empty() ? "`gpurun doctor` tests it" : failure.remedy};
  if (options_.device != Device::gpu) announce(obstacle);
  std::ranges::find(hardware_.hosts.front().survey.gpus, gpu.uuid, &Gpu::uuid)->obstacle = obstacle;
  choose_device();
}

std::vector<float> Predictor::compute_average(std::span<const std::string> inputs) {
  if (models_.size() == 1) return compute(inputs.front());
  OutputAverage average(model_.target());
  for (std::size_t i = 0; i < models_.size(); ++i)
    average.add(compute(inputs[i], i), models_[i].target());
  return average.outputs();
}

std::vector<float> Predictor::compute(const std::string& inputs, std::size_t member) {
  const std::int64_t rows = std::ssize(inputs) / models_[member].format().input_bytes();
  const bool wants_gpu =
      options_.device == Device::gpu || (options_.device == Device::automatic &&
                                         is_worth_a_gpu(std::max(expected_rows_, rows_ + rows)));
  if (wants_gpu && !cluster_) choose_device();
  if (!opened_) {
    use_cpu(options_.device == Device::cpu
                ? "--device is cpu"
                : "this is too little work to look for a GPU (--device gpu insists on one)");
  }

  const double batch_operations = static_cast<double>(batch_rows_) * row_operations_;
  singly_ = singly_ && rows * 8 <= batch_rows_ && batch_operations > kOperationsUnnoticed;
  const std::chrono::duration<double> timeout(
      kStartSeconds +
      (static_cast<double>(rows) * row_operations_ + batch_operations) / kLeastOperationsPerSecond);
  while (true) {
    try {
      std::vector<float> outputs = process_->compute(
          {.inputs = inputs, .singly = singly_, .member = static_cast<int>(member)}, timeout,
          [this](const Notice& fallback) { announce(fallback); });
      rows_ += rows;
      return outputs;
    } catch (const Error& error) {
      if (!gpu_ || error.fault() == Fault::invalid_data) throw;
      step_down(Gpu(*gpu_), error);
    }
  }
}

}  // namespace gpurun
