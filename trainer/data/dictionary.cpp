#include "trainer/data/dictionary.h"

// Most keys are a few bytes, and hashing them costs less than a call into the library.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

namespace gpurun {

Dictionary::Dictionary(std::span<const std::string> texts) {
  for (const std::string& text : texts) add(text);
}

std::string_view Dictionary::operator[](std::int32_t id) const {
  const std::size_t start = id == 0 ? 0 : ends_[id - 1];
  return {texts_.data() + start, ends_[id] - start};
}

std::vector<std::string> Dictionary::texts() const {
  std::vector<std::string> all(ends_.size());
  for (std::int32_t id = 0; id < size(); ++id) all[id] = (*this)[id];
  return all;
}

std::size_t Dictionary::slot_of(std::string_view text) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t slot = XXH3_64bits(text.data(), text.size()) & mask;
  while (slots_[slot] != kAbsent && (*this)[slots_[slot]] != text) slot = (slot + 1) & mask;
  return slot;
}

std::int32_t Dictionary::find(std::string_view text) const { return slots_[slot_of(text)]; }

std::int32_t Dictionary::add(std::string_view text) {
  const std::size_t slot = slot_of(text);
  if (slots_[slot] != kAbsent) return slots_[slot];
  slots_[slot] = size();
  texts_ += text;
  ends_.push_back(texts_.size());
  if (ends_.size() * 2 > slots_.size()) {
    slots_.assign(slots_.size() * 2, kAbsent);
    for (std::int32_t id = 0; id < size(); ++id) slots_[slot_of((*this)[id])] = id;
  }
  return size() - 1;
}

std::vector<std::int32_t> Dictionary::most_frequent(std::span<const std::int64_t> counts,
                                                    std::int64_t least, std::int64_t limit) const {
  std::vector<std::int32_t> ids;
  for (std::int32_t id = 0; id < size(); ++id) {
    if (counts[id] >= least) ids.push_back(id);
  }
  std::ranges::sort(ids, [&](std::int32_t a, std::int32_t b) {
    return counts[a] != counts[b] ? counts[a] > counts[b] : (*this)[a] < (*this)[b];
  });
  ids.resize(std::min(ids.size(), static_cast<std::size_t>(limit)));
  return ids;
}

}  // namespace gpurun
