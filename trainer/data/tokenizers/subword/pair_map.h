#pragma once

#include <bit>
#include <chrono>
#include <cstdint>
#include <vector>

namespace gpurun::subword {

/// A hash table from two numbers to two numbers, in one array.
class PairMap {
 public:
  struct Entry {
    std::int32_t index = 0;
    std::int32_t id = -1;
  };

  [[nodiscard]] std::size_t size() const { return size_; }

  [[nodiscard]] const Entry* find(std::uint32_t first, std::uint32_t second) const {
    const Slot& slot = slots_[place_of(key_of(first, second))];
    return slot.key == kFree ? nullptr : &slot.entry;
  }

  /// Adds an entry if there is none. It is valid until the next call.
  Entry& at(std::uint32_t first, std::uint32_t second) {
    if (2 * size_ >= slots_.size()) reserve(slots_.size());
    const std::uint64_t key = key_of(first, second);
    Slot& slot = slots_[place_of(key)];
    if (slot.key == kFree) ++size_;
    slot.key = key;
    return slot.entry;
  }

  void reserve(std::size_t entries) {
    if (2 * entries <= slots_.size()) return;
    std::vector<Slot> old(std::bit_ceil(2 * entries));
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.key != kFree) slots_[place_of(slot.key)] = slot;
    }
  }

 private:
  static constexpr std::uint64_t kFree = ~std::uint64_t{0};
  struct Slot {
    std::uint64_t key = kFree;
    Entry entry;
  };

  static std::uint64_t key_of(std::uint32_t first, std::uint32_t second) {
    return std::uint64_t{first} << 32 | second;
  }

  [[nodiscard]] std::size_t place_of(std::uint64_t key) const {
    constexpr std::uint64_t kGolden = 0x9e3779b97f4a7c15;
    const std::uint64_t mixed = (key + salt_) * kGolden;
    const std::size_t mask = slots_.size() - 1;
    std::size_t place = ((mixed ^ mixed >> 32) * kGolden) >> 32 & mask;
    while (slots_[place].key != key && slots_[place].key != kFree) place = (place + 1) & mask;
    return place;
  }

  std::vector<Slot> slots_ = std::vector<Slot>(16);
  std::size_t size_ = 0;
  /// So that no file can be made whose keys all collide. No result depends on it.
  std::uint64_t salt_ = std::chrono::steady_clock::now().time_since_epoch().count();
};

}  // namespace gpurun::subword
