#include "runner/agent/gpu_desk.h"

#include <array>
#include <utility>

namespace gpurun {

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
  return sample;
}

bool GpuDesk::accept(const Frame& frame) {
  if (frame.holds<SurveyRequest>()) {
    if (!surveyors_.empty()) surveyors_.back().cancel();
    surveyors_.emplace_back(decode<SurveyRequest>(frame));
    surveying_ = true;
    return true;
  }
  if (!frame.holds<SampleRequest>()) return false;
  auto request = decode<SampleRequest>(frame);
  if (sampler_ != nullptr) sampler_->stop();
  sampler_ = &samplers_.emplace_back(std::move(request.environment))
                  .start(encode(probe::Watch{request.uuids}));
  sampler_->allow(Seconds::max());  // A late sample does no harm.
  return true;
}

void GpuDesk::watch(std::vector<pollfd>& watched) const {
  if (surveying_) surveyors_.back().watch(watched);
  if (sampler_ != nullptr) sampler_->watch(watched);
}

std::vector<Frame> GpuDesk::news() {
  std::vector<Frame> frames;
  if (surveying_ && surveyors_.back().advance()) {
    surveying_ = false;
    frames.push_back(encode(Surveyed{conclude(surveyors_.back().seen())}));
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
