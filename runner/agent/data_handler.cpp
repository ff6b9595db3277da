#include "runner/agent/data_handler.h"

#include <fmt/core.h>
#include <unistd.h>

#include <thread>
#include <utility>

#include "common/core/cpu_time.h"
#include "runner/devices/topology.h"
#include "runner/launch/capture.h"
#include "runner/launch/executables.h"
#include "runner/launch/pipe.h"
#include "runner/launch/trainer_command.h"
#include "trainer/data/store/cache.h"
#include "trainer/model/training_setup.h"
#include "trainer/layers/layer_schema.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr int kMostIdleSeconds = 120;

/// A host that lacks a library would otherwise look like a network that does not work.
void check_trainer() {
  constexpr int kUsage = 2;
  const Site site{.gpurun = this_program()};
  const Answer answer = ask({.words = {site.trainer().string()}}, std::chrono::seconds(20));
  if (answer.code == kUsage) return;
  throw Error(Diagnosis{
      .fault = Fault::peer_lost,
      .cause =
          "gpurun-trainer does not start: " + answer.errors.substr(0, answer.errors.find('\n')),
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

/// A draft without a name is below /proc/self, which means another place to a worker.
fs::path path_for_others(const TemporaryFile* draft) {
  if (draft == nullptr) return {};
  return fs::canonical(draft->path().parent_path()) / draft->path().filename();
}

std::optional<Dataset> open_if_same(const fs::path& store, const std::string& fingerprint) {
  try {
    Dataset dataset = open_dataset(store);
    if (dataset.fingerprint == fingerprint) return dataset;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is absent, or damaged.
  }
  return std::nullopt;
}

DataHandler::Finding find_data(const Supply& supply, const fs::path& weights) {
  if (auto shared = open_if_same(supply.store, supply.fingerprint)) return {std::move(shared)};
  DataHandler::Finding finding;
  try {
    Experiment experiment = read_experiment(supply.experiment, "the job");
    experiment.model.weights = weights;
    const Rules rules = supply.first_rules ? Rules::first : Rules::current;
    finding.dataset =
        make_training_setup(std::move(experiment), {.threads = usable_threads()}, rules).dataset;
  } catch (const Error& error) {
    finding.obstacle = error.diagnoses().front().cause;
    finding.dataset = open_if_same(sent_store(supply.fingerprint), supply.fingerprint);
  }
  return finding;
}

DataHandler::Finding keep_store(TemporaryFile& draft, const std::string& fingerprint) {
  const fs::path store = sent_store(fingerprint);
  draft.publish(store);
  Dataset dataset = open_dataset(store);
  trim_cache(store.parent_path(), chosen_cache_limits());
  return {std::move(dataset)};
}

}  // namespace

bool DataHandler::accept(Frame& frame) {
  if (frame.holds<Supply>()) {
    begin(decode<Supply>(std::move(frame)));
    return true;
  }
  if (!frame.holds<Piece>()) return false;
  take(decode<Piece>(std::move(frame)));
  return true;
}

void DataHandler::begin(Supply supply) {
  busy_ = true;
  fingerprint_ = supply.fingerprint;
  if (const std::string bytes = std::exchange(supply.weights, {}); !bytes.empty()) {
    weights_ = std::make_unique<TemporaryFile>(writable_cache());
    weights_->write_at(0, std::as_bytes(std::span(bytes)));
  }
  work([supply = std::move(supply), weights = path_for_others(weights_.get())] {
    return find_data(supply, weights);
  });
  check_trainer();
}

void DataHandler::take(const Piece& piece) {
  if (!arriving_) arriving_ = std::make_shared<TemporaryFile>(writable_cache());
  arriving_->write_at(arrived_, std::as_bytes(std::span(piece.bytes)));
  arrived_ += std::ssize(piece.bytes);
  if (!piece.last) return;
  work([draft = std::move(arriving_), fingerprint = fingerprint_] {
    return keep_store(*draft, fingerprint);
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
    throw Error(
        Diagnosis{.fault = Fault::peer_lost,
                  .cause = fmt::format("its disk has not answered for {} s", kMostIdleSeconds),
                  .remedy = "check the mounts that hold the data and the cache there"});
  }
}

std::optional<Frame> DataHandler::news() {
  if (!finding_.valid()) return std::nullopt;
  if (finding_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    check_that_it_works();
    return std::nullopt;
  }
  Finding finding = finding_.get();
  if (!finding.dataset) return encode(Wanted{std::move(finding.obstacle)});
  if (finding.dataset->fingerprint != fingerprint_) {
    throw Error(Diagnosis{
        .fault = Fault::invalid_data,
        .cause = "its copy of the data differs from the one where gpurun was started",
        .remedy = "copy the files to it again; or remove them there, and gpurun sends the data"});
  }
  busy_ = false;
  dataset_ = std::move(finding.dataset);
  return encode(Supplied{dataset_->store, path_for_others(weights_.get())});
}

}  // namespace gpurun
