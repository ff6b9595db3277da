#include "runner/report/tensorboard.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <bit>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <optional>

#include "common/core/error.h"
#include "common/core/protobuf.h"
#include "common/protocol/metrics.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEnding = ".gpurun";

// The fields of TensorBoard's Event.
enum { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };

constexpr std::array<std::uint32_t, 256> kCrc32c = [] {
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    std::uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1U ^ ((crc & 1U) != 0 ? 0x82F63B78U : 0U);
    table[byte] = crc;
  }
  return table;
}();

template <typename Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// `bytes`, and their checksum in TFRecord's masked form.
std::string checked(const std::string& bytes) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) crc = kCrc32c[(crc ^ byte) & 0xFFU] ^ crc >> 8U;
  return bytes + bytes_of(std::rotr(~crc, 15) + 0xA282EAD8U);
}

std::string record_of(const Protobuf& event) {
  return checked(bytes_of<std::uint64_t>(event.bytes().size())) + checked(event.bytes());
}

double now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

Protobuf event_at(std::int64_t step) {
  return Protobuf().real(kWallTime, now()).integer(kStep, step);
}

std::string record_of(const MetricsRecord& line) {
  // Summary {value = 1 {tag = 1, simple_value = 2}}
  Protobuf summary;
  const auto put = [&](std::string_view name, const std::optional<double>& value) {
    if (!value) return;
    summary.message(1, Protobuf()
                           .text(1, fmt::format("{}/{}", line.split, name))
                           .real(2, static_cast<float>(*value)));
  };
  put("loss", line.scores.loss);
  for (const Metric& metric : kMetrics) put(metric.key, line.scores.*metric.value);
  put("learning_rate", line.learning_rate);
  return record_of(event_at(line.step).message(kSummary, summary));
}

}  // namespace

void TensorBoardWriter::begin(const fs::path& run, std::span<const MetricsRecord> history) {
  file_.reset();
  const fs::path folder = run / "tensorboard";
  if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST)
    throw_errno(folder.string(), "create it");
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    // A reader that finds its file deleted never goes on to the next.
    std::error_code ignored;
    if (entry->path().extension() == kEnding) fs::resize_file(entry->path(), 0, ignored);
  }
  // TensorBoard reads a folder's files in the order of their names.
  file_.emplace(folder / fmt::format("events.out.tfevents.{:.6f}{}", now(), kEnding));
  // SessionLog {status = 1: START}
  file_->append(record_of(event_at(0).text(kFileVersion, "brain.Event:2")) +
                record_of(event_at(0).message(kSessionLog, Protobuf().integer(1, 1))));
  add(history);
}

void TensorBoardWriter::add(std::span<const MetricsRecord> measurements) {
  if (!file_) return;
  std::string records;
  for (const MetricsRecord& measurement : measurements) records += record_of(measurement);
  file_->append(records);
}

}  // namespace gpurun
