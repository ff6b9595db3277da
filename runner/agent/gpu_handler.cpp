#include "runner/agent/gpu_handler.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "runner/launch/process_tree.h"

namespace gpurun {
namespace {

constexpr double kPlaceLapsesAfterSeconds = 5;

void attribute(const std::vector<probe::GpuProcess>& holders, GpuSample& sample) {
  for (const probe::GpuProcess& holder : holders) {
    if (!descends_from(holder.pid, ::getpid())) continue;
    sample.own_bytes = sample.own_bytes.value_or(0) + holder.bytes.value_or(0);
  }
  sample.strangers =
      !holders.empty() && !sample.own_bytes &&
      std::ranges::none_of(holders, &std::string::empty, &probe::GpuProcess::program);
}

}  // namespace

GpuSample sample_of(const probe::Reading& reading) {
  constexpr std::int64_t kHardware = 0x8;  // It also goes with two of the others, which say more.
  constexpr std::int64_t kExplained = 0x40 | 0x80;
  constexpr std::array<std::pair<std::int64_t, const char*>, 3> kReasons = {
      {{0x4, "power cap"}, {0x20 | 0x40, "heat"}, {0x80, "power brake"}}};
  GpuSample sample{.uuid = reading.uuid,
                   .use = reading.use,
                   .used_bytes = reading.used_bytes,
                   .temperature = reading.temperature};
  for (const auto& [mask, words] : kReasons) {
    if ((reading.clock_events & mask) != 0) sample.throttles.emplace_back(words);
  }
  if ((reading.clock_events & (kHardware | kExplained)) == kHardware) {
    sample.throttles.emplace_back("hardware slowdown");
  }
  attribute(reading.holders, sample);
  return sample;
}

Turn GpuHandler::answer(const AskForTurn& question) {
  since_asked_ = {};
  const Lessee& lessee = question.lessee;
  lease_.keep_only(question.takes ? question.uuids : std::vector<std::string>());
  const std::vector<Tenancy> tenancies = lease_.look(lessee, question.uuids);
  const std::int64_t open = std::ranges::count_if(tenancies, &Tenancy::is_open);
  const std::int64_t soon = open + std::ranges::count_if(tenancies, &Tenancy::is_about_to_open);
  const GpuCount count = question.count;
  Turn turn{.is_near =
                question.is_patient && soon >= count.least && open < std::min(soon, count.most)};
  turn.has_come = !turn.is_near && (question.takes ? lease_.take(lessee, question.uuids, count)
                                                   : open >= count.least);

  std::vector<std::string> wanted = question.uuids;
  if (question.yields) wanted.insert(wanted.end(), question.filled.begin(), question.filled.end());
  if (!turn.has_come || !question.takes) lease_.queue(lessee, wanted, count.least, question.yields);
  for (const Tenancy& tenancy : tenancies) turn.tenants.push_back(describe_tenancy(tenancy));
  turn.held = lease_.held();
  return turn;
}

bool GpuHandler::accept(const Frame& frame) {
  if (frame.holds<AskForTurn>()) {
    turn_ = answer(decode<AskForTurn>(frame));
    return true;
  }
  if (frame.holds<KeepGpus>()) {
    lease_.leave_queue();
    lease_.keep_only(decode<KeepGpus>(frame).uuids);
    return true;
  }
  if (frame.holds<SurveyRequest>()) {
    lease_.leave_queue();
    if (!surveyors_.empty()) surveyors_.back().cancel();
    request_ = decode<SurveyRequest>(frame);
    survey_.reset();
    links_.reset();
    surveyors_.emplace_back(request_, lease_);
    surveying_ = true;
    return true;
  }
  if (!frame.holds<SampleRequest>()) return false;
  auto request = decode<SampleRequest>(frame);
  if (sampler_ != nullptr) std::exchange(sampler_, nullptr)->stop();
  if (request.uuids.empty()) return true;
  sampler_ = &samplers_.emplace_back(std::move(request.environment))
                  .start(encode(probe::WatchGpus{request.uuids, request.own}));
  sampler_->allow(Seconds::max());  // A late sample does no harm.
  return true;
}

void GpuHandler::watch(std::vector<pollfd>& watched) const {
  if (surveying_ && !survey_) surveyors_.back().watch(watched);
  if (surveying_ && links_) links_->watch(watched);
  if (sampler_ != nullptr) sampler_->watch(watched);
}

bool GpuHandler::advance_survey() {
  if (!survey_) {
    if (!surveyors_.back().advance()) return false;
    survey_ = diagnose_gpus(surveyors_.back().seen());
    if (request_.links) links_.emplace(*survey_, request_.environment);
  }
  if (!links_) return true;
  if (!links_->advance()) return false;
  for (const NcclTest& test : links_->tests()) {
    if (test.failure) survey_->link_failures.push_back(*test.failure);
  }
  return true;
}

std::vector<Frame> GpuHandler::take_news() {
  std::vector<Frame> frames;
  if (turn_) frames.push_back(encode(*std::exchange(turn_, std::nullopt)));
  if (since_asked_.seconds() > kPlaceLapsesAfterSeconds) lease_.leave_queue();
  if (surveying_ && advance_survey()) {
    surveying_ = false;
    if (request_.lessee.only_tests && request_.take.most > 0) lease_.keep_only({});
    frames.push_back(encode(Surveyed{survey_.value_or(GpuSurvey{})}));
  }
  if (sampler_ == nullptr) return frames;
  for (Frame& frame : sampler_->answers()) {
    const auto all = decode<probe::Readings>(std::move(frame));
    Sampled sampled;
    for (const probe::Reading& reading : all.readings)
      sampled.samples.push_back(sample_of(reading));
    frames.push_back(encode(std::move(sampled)));
  }
  return frames;
}

}  // namespace gpurun
