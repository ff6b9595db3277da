#include "tests/simulated_gpu/driver/record.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "tests/simulated_gpu/driver/call.h"

namespace gpurun::simulated_driver {
namespace {

struct Record {
  std::map<std::string, std::size_t, std::less<>> counts = {
      {"allocations", 0},     {"blocking_waits", 0}, {"broken_rules", 0}, {"bytes_allocated", 0},
      {"bytes_to_device", 0}, {"bytes_to_host", 0},  {"captures", 0},     {"event_waits", 0},
      {"graph_launches", 0},  {"launches", 0}};
  std::string cards;
  bool changed = false;
  int file = -1;
};

}  // namespace

void record_context(const Card& card) {
  auto& record = the<Record>();
  record.cards += (record.cards.empty() ? "\"" : ", \"") + card.uuid + "\"";
  record.changed = true;
}

void save_record() {
  auto& record = the<Record>();
  if (!record.changed || host().record.empty()) return;
  record.changed = false;
  std::string text = R"({"version": 1, "program": ")" + std::string(program_invocation_short_name) +
                     R"(", "cards": [)" + record.cards + "]";
  for (const auto& [name, count] : record.counts) {
    text += ", \"" + name + "\": " + std::to_string(count);
  }
  text += "}\n";
  if (record.file < 0) {
    const std::string path = host().record + "/" + std::to_string(getpid()) + ".json";
    record.file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
  }
  // The text never gets shorter, so it covers its last version.
  if (pwrite(record.file, text.data(), text.size(), 0) < 0) std::perror("simulated GPU: --record");
}

}  // namespace gpurun::simulated_driver

void gpurun::simulated::tally(std::string_view name, std::size_t amount) {
  using simulated_driver::the;
  if (host().record.empty()) return;
  const std::scoped_lock lock(the<simulated_driver::Lock>());
  auto& record = the<simulated_driver::Record>();
  record.counts[std::string(name)] += amount;
  record.changed = true;
}
