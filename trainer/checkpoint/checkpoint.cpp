#include "trainer/checkpoint/checkpoint.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <array>
#include <cstring>
#include <utility>

#include "trainer/core/error.h"
#include "trainer/model/safetensors.h"
#include "trainer/model/weights.h"

namespace gpurun {
namespace {

constexpr const char* kFormatKey = "gpurun_checkpoint";
constexpr const char* kFormat = "1";
constexpr std::size_t kChecksumBytes = sizeof(XXH64_hash_t);

struct Part {
  const char* prefix;
  std::vector<float> Snapshot::*buffer;
  bool learned_only;
};
constexpr std::array kParts = {Part{"weights/", &Snapshot::weights, false},
                               Part{"best_weights/", &Snapshot::best_weights, false},
                               Part{"first_moment/", &Snapshot::first_moment, true},
                               Part{"second_moment/", &Snapshot::second_moment, true}};

[[noreturn]] void refuse(const std::string& where, const std::string& cause) {
  throw Error(Diagnosis{.fault = Fault::invalid_data, .where = where, .cause = cause});
}

XXH64_hash_t checksum_of(std::string_view bytes) {
  return XXH3_64bits(bytes.data(), bytes.size() - kChecksumBytes);
}

/// Every format ends in this checksum, so that damage is never mistaken for a later format.
SafetensorsFile open_checked(std::string_view bytes, const std::string& where) {
  XXH64_hash_t stored = 0;
  if (bytes.size() > kChecksumBytes)
    std::memcpy(&stored, bytes.data() + bytes.size() - kChecksumBytes, kChecksumBytes);
  if (bytes.size() <= kChecksumBytes || stored != checksum_of(bytes))
    refuse(where, "its content does not match its checksum");
  SafetensorsFile file(bytes, where);
  const auto format = file.metadata().find(kFormatKey);
  if (format == file.metadata().end()) refuse(where, "it is not a checkpoint");
  if (format->second != kFormat) {
    throw Error(
        Diagnosis{.fault = Fault::invalid_job,
                  .where = where,
                  .cause = fmt::format("it has format {}, and this gpurun reads format {}",
                                       format->second, kFormat),
                  .remedy = "use the newer gpurun that wrote it, or start anew with --fresh"});
  }
  return file;
}

TrainingState state_of(const SafetensorsFile& file) {
  const auto text = file.metadata().find("state");
  std::optional<TrainingState> state =
      read_state(text != file.metadata().end() ? text->second : "");
  if (!state) refuse(file.where(), "its account of the run cannot be read");
  return std::move(*state);
}

}  // namespace

std::string write_checkpoint(const Network& network, const Checkpoint& checkpoint) {
  std::vector<NamedTensor> tensors;
  for (const Part& part : kParts) {
    const std::vector<float>& buffer = checkpoint.tensors.*part.buffer;
    for (const Parameter& parameter : network.parameters) {
      if (buffer.empty() || (part.learned_only && !parameter.learned)) continue;
      tensors.push_back(
          {part.prefix + parameter.name, parameter.shape, fetch_parameter(parameter, buffer)});
    }
  }
  // The checksum is a tensor, so that other programs can still open the file.
  tensors.push_back({.name = "checksum",
                     .shape = {kChecksumBytes},
                     .values = std::vector<float>(kChecksumBytes / sizeof(float)),
                     .dtype = "U8"});
  std::string bytes =
      write_safetensors(tensors, {{kFormatKey, kFormat}, {"state", write_state(checkpoint.state)}});
  const XXH64_hash_t checksum = checksum_of(bytes);
  std::memcpy(bytes.data() + bytes.size() - kChecksumBytes, &checksum, kChecksumBytes);
  return bytes;
}

TrainingState read_checkpoint_state(std::string_view bytes, const std::string& where) {
  return state_of(open_checked(bytes, where));
}

Checkpoint read_checkpoint(const Network& network, std::string_view bytes,
                           const std::string& where) {
  const SafetensorsFile file = open_checked(bytes, where);
  Checkpoint checkpoint{.state = state_of(file)};
  for (const Part& part : kParts) {
    const bool optional = part.buffer != &Snapshot::weights;
    if (optional && !file.entries().contains(part.prefix + network.parameters.front().name))
      continue;
    std::vector<float>& buffer = checkpoint.tensors.*part.buffer;
    buffer.resize(static_cast<std::size_t>(part.learned_only ? network.learned_floats
                                                             : network.total_floats));
    for (const Parameter& parameter : network.parameters) {
      if (part.learned_only && !parameter.learned) continue;
      const std::string name = part.prefix + parameter.name;
      const auto entry = file.entries().find(name);
      if (entry == file.entries().end() || entry->second.shape != parameter.shape) {
        refuse(where, fmt::format("it has no tensor {} of this model's shape", name));
      }
      store_parameter(parameter, file.floats(name), buffer);
    }
  }
  return checkpoint;
}

}  // namespace gpurun
