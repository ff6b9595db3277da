#include "tests/simulated_gpu/host/host.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

namespace gpurun::simulated {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// The value of `key` in "key=value,key=value", or nothing.
std::string field(const std::string& fields, const std::string& key) {
  const std::size_t at = ("," + fields).find("," + key + "=");
  if (at == std::string::npos) return "";
  const std::size_t start = at + key.size() + 1;
  return fields.substr(start, fields.find(',', start) - start);
}

std::size_t number(const std::string& fields, const std::string& key) {
  return std::strtoull(field(fields, key).c_str(), nullptr, 10);
}

/// Neither the UUIDs nor the buses rise with the index, so that no order stands in for another.
std::string uuid_for(const char* kind, int index) {
  std::array<char, 48> uuid{};
  std::snprintf(uuid.data(), uuid.size(), "%s-%08x-51a1-4a7e-9d00-%012x", kind,
                0x9e3779b9U * static_cast<unsigned>(index + 1), static_cast<unsigned>(index));
  return uuid.data();
}

Card read_card(const std::string& fields) {
  const auto small = [&](const char* key) { return static_cast<int>(number(fields, key)); };
  const int index = small("index");
  Card card{.index = index,
            .name = field(fields, "name") + " (simulated)",
            .uuid = uuid_for("GPU", index),
            .pci_bus = 0xe1 - 6 * index,
            .major = small("capability") / 10,
            .minor = small("capability") % 10,
            .multiprocessors = small("multiprocessors"),
            .memory = number(fields, "memory"),
            .free = number(fields, "free"),
            .allocatable = number(fields, "allocatable"),
            .dies_after = number(fields, "dies"),
            .full = small("full") != 0,
            .asleep = small("asleep") != 0,
            .hangs = small("hangs") != 0,
            .wrong = small("wrong") != 0,
            .exclusive = small("exclusive") != 0,
            .slow = small("slow") != 0,
            .throttled = small("throttled") != 0,
            .divided = small("mig") != 0,
            .only_while = field(fields, "while")};
  if (card.has_recovered()) {
    card.free = card.allocatable = card.memory;
    card.dies_after = 0;
    card.full = card.asleep = card.hangs = card.wrong = card.exclusive = false;
    card.slow = card.throttled = false;
  }
  return card;
}

/// `fields` are those of `parent`, whose sizes and faults are meant for its instances.
Card read_instance(const std::string& fields, const Card& parent, int place, int cuda_version) {
  constexpr int kMostCards = 32;
  constexpr int kMostInstances = 7;
  Card instance = parent;
  instance.index = kMostCards + kMostInstances * parent.index + place;
  instance.name = field(fields, "name") + " MIG 1g.10gb (simulated)";
  // Before driver 470, an instance has no UUID of its own.
  instance.uuid = cuda_version >= 11040
                      ? uuid_for("MIG", instance.index)
                      : "MIG-" + parent.uuid + "/" + std::to_string(place + 7) + "/0";
  instance.divided = false;
  instance.parent = &parent;
  return instance;
}

Host read_host() {
  const std::string fields = variable("GPURUN_SIMULATED_HOST");
  Host result{.driver = field(fields, "driver"),
              .cuda_version = static_cast<int>(number(fields, "cuda")),
              .library_major = static_cast<int>(number(fields, "libraries")),
              .faults = variable("GPURUN_SIMULATED_FAULTS"),
              .record = variable("GPURUN_SIMULATED_RECORD"),
              .journal = variable("GPURUN_SIMULATED_JOURNAL"),
              .session = field(fields, "session"),
              .seed = static_cast<unsigned>(number(fields, "seed"))};
  const std::string cards = variable("GPURUN_SIMULATED_CARDS");
  // Instances point at their cards, which therefore must not move.
  result.cards.reserve(std::ranges::count(cards, ';'));
  for (std::size_t start = 0, end = 0; (end = cards.find(';', start)) != std::string::npos;
       start = end + 1) {
    const std::string own = cards.substr(start, end - start);
    const Card& card = result.cards.emplace_back(read_card(own));
    for (int place = 0; place < static_cast<int>(number(own, "instances")); ++place) {
      result.instances.push_back(read_instance(own, card, place, result.cuda_version));
    }
  }
  return result;
}

}  // namespace

bool Card::has_recovered() const {
  return !only_while.empty() && access(only_while.c_str(), F_OK) != 0;
}

const Host& host() {
  // Never destroyed: a program may use the driver while it exits.
  static const Host* const instance = new Host(read_host());
  return *instance;
}

std::vector<const Card*> instances_of(const Card& card) {
  std::vector<const Card*> instances;
  for (const Card& instance : host().instances) {
    if (instance.parent == &card) instances.push_back(&instance);
  }
  return instances;
}

bool has_fault(std::string_view name) {
  return ("," + host().faults + ",").find("," + std::string(name) + ",") != std::string::npos;
}

}  // namespace gpurun::simulated
