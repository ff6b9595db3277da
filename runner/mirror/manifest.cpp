#include "runner/mirror/manifest.h"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <random>

#include "common/core/files.h"
#include "common/core/pages.h"
#include "common/core/paths.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/devices/system_file.h"
#include "runner/mirror/copies.h"
#include "runner/runs/checkpoints/checkpoint_index.h"
#include "runner/runs/json_text.h"
#include "runner/runs/json_view.h"
#include "trainer/data/refuse.h"
#include "trainer/data/store/hash.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr int kManifestFormat = 1;
constexpr int kLinkFormat = 1;

std::string checksum_of(const MappedFile& file, const MirrorStore::Check& check) {
  Hash hash;
  read_through(file.bytes(), [&](std::span<const std::byte> part) {
    check();
    hash.add_bytes(part);
  });
  return hash.digest();
}

Manifest manifest_in(const Json& json) {
  if (json.at("format") != kManifestFormat) {
    refuse_data("", fmt::format("it has format {}, of a newer gpurun", json["format"].dump()), "");
  }
  const Json& place = json.at("folder");
  Manifest manifest{.place = {place.at("absolute"), place.at("relative"), place.at("numbered")},
                    .unchecked = json.at("unchecked"),
                    .records = json.at("records")};
  const auto require_plain = [](const std::string& path) {
    if (!is_plain_path(path)) refuse_data("", "its manifest names " + excerpt(path), "");
  };
  for (const auto& [path, text] : manifest.records) require_plain(path);
  for (const auto& [path, file] : json.at("files").items()) {
    require_plain(path);
    manifest.files[path] = file.at("bytes");
    manifest.checksums[path] = file.at("checksum");
  }
  return manifest;
}

}  // namespace

RunPlace RunPlace::of(const fs::path& folder, bool numbered) {
  // JSON cannot hold every byte of a path.
  return {escape(folder.string()), escape(display_path(folder).string()), numbered};
}

void Manifest::add(const fs::path& folder, const std::string& file,
                   const MirrorStore::Check& check) {
  const MappedFile content(folder / file, Fault::system);
  files[file] = std::ssize(content.bytes());
  checksums[file] = checksum_of(content, check);
}

void Manifest::verify(const fs::path& folder, const MirrorStore::Check& check) const {
  for (const auto& [file, checksum] : checksums) {
    if (!path_exists(folder / file)) refuse_data("", fmt::format("its {} is missing", file), "");
    if (checksum_of(MappedFile(folder / file, Fault::system), check) != checksum)
      refuse_data("", fmt::format("its {} does not match its checksum", file), "");
  }
}

std::string write_manifest(const Manifest& manifest) {
  const RunPlace& place = manifest.place;
  Json json = {
      {"format", kManifestFormat},
      {"folder",
       {{"absolute", place.absolute}, {"relative", place.relative}, {"numbered", place.numbered}}},
      {"unchecked", manifest.unchecked},
      {"records", manifest.records},
      {"files", Json::object()}};
  for (const auto& [path, bytes] : manifest.files) {
    json["files"][path] = {{"bytes", bytes}, {"checksum", manifest.checksums.at(path)}};
  }
  return sealed_json(json);
}

Manifest read_manifest(std::string_view text) {
  if (!is_sealed(text)) refuse_data("", "its manifest does not match its checksum", "");
  try {
    return manifest_in(Json::parse(text));
  } catch (const Json::exception&) {
    refuse_data("", "its manifest cannot be read", "");
  }
}

MirrorLink MirrorLink::for_new_run(bool unchecked) {
  using namespace std::chrono;
  const auto now = system_clock::now();
  const auto millisecond = duration_cast<milliseconds>(now.time_since_epoch()).count() % 1000;
  return {
      .run = fmt::format("{:%Y%m%d-%H%M%S}.{:03}-{:08x}", fmt::gmtime(system_clock::to_time_t(now)),
                         millisecond, std::random_device()()),
      .unchecked = unchecked};
}

std::optional<MirrorLink> MirrorLink::read(const fs::path& folder) {
  const JsonView json = JsonView::parse(read_file_or_empty(folder / kMirrorLinkFile));
  const std::string run = json["run"].text();
  if (json["format"].count() != kLinkFormat || !is_plain_path(run) ||
      run.find('/') != std::string::npos) {
    return std::nullopt;
  }
  return MirrorLink{.run = run,
                    .place = json["folder"].text(),
                    .unchecked = !json["unchecked"].is_false(),
                    .complete = json["complete"].given() && !json["complete"].is_false()};
}

void MirrorLink::write(const fs::path& folder) const {
  write_atomically(folder / kMirrorLinkFile, json_text({{"format", kLinkFormat},
                                                        {"run", run},
                                                        {"folder", place.string()},
                                                        {"unchecked", unchecked},
                                                        {"complete", complete}}));
}

}  // namespace gpurun
