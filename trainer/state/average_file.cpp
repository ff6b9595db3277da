#include "trainer/state/average_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "common/core/pages.h"
#include "common/spec/data_spec.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

constexpr const char* kOwnFormatKey = "gpurun_format";
constexpr std::string_view kAnyAverage = "average-";
constexpr const char* kAverageFormat = "average-1";
constexpr const char* kMembersKey = "folds";

std::string prefix_of(std::size_t member) { return fmt::format("fold.{}.", member + 1); }

}  // namespace

bool is_average(const SafetensorsFile& file) {
  const Metadata& metadata = file.metadata();
  return metadata.contains(kOwnFormatKey) && metadata.at(kOwnFormatKey).starts_with(kAnyAverage);
}

std::vector<SafetensorsFile> members_of(const SafetensorsFile& file) {
  if (!is_average(file)) return {file};
  const Metadata& metadata = file.metadata();
  if (metadata.at(kOwnFormatKey) != kAverageFormat) {
    refuse_data(file.where(),
                fmt::format("it has format {}, and this gpurun reads {}",
                            excerpt(metadata.at(kOwnFormatKey)), kAverageFormat),
                "use the newer gpurun that wrote it");
  }
  std::vector<SafetensorsFile> members;
  while (std::ssize(members) < ValidationSpec::kMostFolds &&
         metadata.contains(prefix_of(members.size()) + kOwnFormatKey)) {
    members.push_back(file.part(prefix_of(members.size())));
  }
  if (members.empty() || !metadata.contains(kMembersKey) ||
      metadata.at(kMembersKey) != std::to_string(members.size())) {
    refuse_data(file.where(), "its list of the folds' models is damaged",
                "copy the file again from its run folder");
  }
  return members;
}

void write_average(std::span<const SafetensorsFile> members, const std::filesystem::path& path) {
  Metadata metadata = {{kOwnFormatKey, kAverageFormat},
                       {kMembersKey, std::to_string(members.size())}};
  std::vector<TensorShape> tensors;
  for (std::size_t i = 0; i < members.size(); ++i) {
    for (const auto& entry : members[i].metadata()) {
      // A tokenizer has megabytes, and a header has a limit.
      const auto has_it = [&](const SafetensorsFile& other) {
        return std::ranges::count(other.metadata(), entry) > 0;
      };
      const bool shared = entry.first != kOwnFormatKey && std::ranges::all_of(members, has_it);
      metadata[(shared ? "" : prefix_of(i)) + entry.first] = entry.second;
    }
    for (const auto& [name, entry] : members[i].entries())
      tensors.push_back({prefix_of(i) + name, entry.shape, entry.dtype.c_str()});
  }
  AtomicFile file(path);
  file.append(safetensors_header(tensors, metadata));
  for (const SafetensorsFile& member : members) {
    for (const auto& [name, entry] : member.entries()) {
      read_through(entry.bytes, [&](std::span<const std::byte> part) {
        file.append({reinterpret_cast<const char*>(part.data()), part.size()});
      });
    }
  }
  file.commit();
}

}  // namespace gpurun
