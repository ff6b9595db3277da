#include "runner/agent/data_handler.h"

#include <fmt/core.h>
#include <unistd.h>

#include <thread>
#include <utility>

#include "common/core/clocks.h"
#include "runner/devices/topology.h"
#include "runner/launch/child.h"
#include "runner/launch/executables.h"
#include "runner/launch/pipe.h"
#include "runner/launch/trainer_launch.h"
#include "trainer/data/store/cache.h"
#include "trainer/layers/layer_schema.h"
#include "trainer/model/training_setup.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr int kMostIdleSeconds = 120;

/// A host that lacks a library would otherwise look like a network that does not work.
void check_trainer() {
  constexpr int kUsage = 2;
  const HostPaths site{.gpurun = this_program()};
  const CapturedOutput answer =
      run_and_capture({.words = {site.trainer().string()}}, std::chrono::seconds(20));
  if (answer.code == kUsage) return;
  throw Error({.fault = Fault::peer_lost,
               .cause = "gpurun-trainer does not start: " +
                        answer.errors.substr(0, answer.errors.find('\n')),
               .remedy = "install gpurun there as it is installed here, with its libraries"});
}

fs::path writable_cache() {
  try {
    fs::path cache = user_cache();
    if (::access(cache.c_str(), W_OK) == 0) return cache;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the home folder is read-only.
  }
  return temporary_cache();
}

/// A store that was sent is kept under its fingerprint.
fs::path sent_store(const std::string& fingerprint) {
  return writable_cache() / (fingerprint + ".store");
}

/// A temporary file without a name is below /proc/self, which means another place to a worker.
fs::path path_for_others(const TemporaryFile* temporary) {
  if (temporary == nullptr) return {};
  return fs::canonical(temporary->path().parent_path()) / temporary->path().filename();
}

std::optional<Dataset> open_if_same(const fs::path& store, const std::string& fingerprint) {
  std::optional<Dataset> dataset = open_if_whole(store);
  if (dataset && dataset->fingerprint != fingerprint) dataset.reset();
  return dataset;
}

DataHandler::Finding find_data(const ProvideData& request, const fs::path& weights) {
  if (auto shared = open_if_same(request.store, request.fingerprint)) return {std::move(shared)};
  DataHandler::Finding finding;
  try {
    Experiment experiment = read_experiment(request.experiment, "the job");
    experiment.model.weights = weights;
    experiment.model.description = request.description;
    const auto rules = static_cast<PreprocessingRules>(request.rules);
    finding.dataset =
        make_training_setup(std::move(experiment), {.threads = usable_threads()}, rules).dataset;
  } catch (const Error& error) {
    finding.obstacle = error.diagnoses().front().cause;
    finding.dataset = open_if_same(sent_store(request.fingerprint), request.fingerprint);
  }
  return finding;
}

DataHandler::Finding keep_store(TemporaryFile& temporary, const std::string& fingerprint) {
  const fs::path store = sent_store(fingerprint);
  temporary.publish(store);
  Dataset dataset = open_dataset(store);
  trim_cache(store.parent_path(), chosen_cache_limits());
  return {std::move(dataset)};
}

}  // namespace

bool DataHandler::accept(Frame& frame) {
  if (frame.holds<ProvideData>()) {
    begin(decode<ProvideData>(std::move(frame)));
    return true;
  }
  if (!frame.holds<DataChunk>()) return false;
  take(decode<DataChunk>(std::move(frame)));
  return true;
}

void DataHandler::begin(ProvideData request) {
  busy_ = true;
  fingerprint_ = request.fingerprint;
  if (const std::string bytes = std::exchange(request.weights, {}); !bytes.empty()) {
    weights_ = std::make_unique<TemporaryFile>(writable_cache());
    weights_->write_at(0, std::as_bytes(std::span(bytes)));
  }
  work([request = std::move(request), weights = path_for_others(weights_.get())] {
    return find_data(request, weights);
  });
  check_trainer();
}

void DataHandler::take(const DataChunk& chunk) {
  if (!arriving_) arriving_ = std::make_shared<TemporaryFile>(writable_cache());
  arriving_->write_at(arrived_, std::as_bytes(std::span(chunk.bytes)));
  arrived_ += std::ssize(chunk.bytes);
  if (!chunk.last) return;
  work([temporary = std::move(arriving_), fingerprint = fingerprint_] {
    return keep_store(*temporary, fingerprint);
  });
}

void DataHandler::work(std::function<Finding()> task) {
  std::packaged_task<Finding()> packaged(std::move(task));
  finding_ = packaged.get_future();
  idle_ = {};
  Pipe done = make_pipe();
  done_ = std::move(done.reader);
  std::thread([packaged = std::move(packaged), writer = std::move(done.writer)]() mutable {
    packaged();
  }).detach();
}

void DataHandler::watch(std::vector<pollfd>& watched) const {
  if (finding_.valid()) watched.push_back({.fd = done_.get(), .events = POLLIN});
}

void DataHandler::check_that_it_works() {
  const auto worked = cpu_time_of_other_threads();
  if (worked > worked_ + std::chrono::milliseconds(1)) {
    worked_ = worked;
    idle_ = {};
  } else if (idle_.seconds() > kMostIdleSeconds) {
    throw Error({.fault = Fault::peer_lost,
                 .cause = fmt::format("its disk has not answered for {} s", kMostIdleSeconds),
                 .remedy = "check the mounts that hold the data and the cache there"});
  }
}

std::optional<Frame> DataHandler::take_news() {
  if (!finding_.valid()) return std::nullopt;
  if (finding_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    check_that_it_works();
    return std::nullopt;
  }
  Finding finding = finding_.get();
  if (!finding.dataset) return encode(DataMissing{std::move(finding.obstacle)});
  if (finding.dataset->fingerprint != fingerprint_) {
    throw Error(
        {.fault = Fault::invalid_data,
         .cause = "its copy of the data differs from the one where gpurun was started",
         .remedy = "copy the files to it again; or remove them there, and gpurun sends the data"});
  }
  busy_ = false;
  dataset_ = std::move(finding.dataset);
  return encode(DataReady{dataset_->store, path_for_others(weights_.get())});
}

}  // namespace gpurun
