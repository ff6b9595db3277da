#include "trainer/data/prepare/image_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "common/core/units.h"
#include "trainer/data/prepare/prepare.h"

namespace gpurun {
namespace {

constexpr std::int64_t kBatchBytes = 16 << 20;
/// Threads wait for each other at the end of a batch, so it has many images for each.
constexpr std::int64_t kImagesPerThread = 512;

bool is_blank(std::span<const std::byte> record) {
  constexpr int kFaint = 16;
  const int first = std::to_integer<int>(record.front());
  return record.size() > 3 && std::ranges::all_of(record, [first](std::byte value) {
           return std::abs(std::to_integer<int>(value) - first) <= kFaint;
         });
}

}  // namespace

ImageWriter::ImageWriter(const std::filesystem::path& store, const Preprocessing& preprocessing,
                         const RowCounts& counts, const PreparationContext& context,
                         Dataset& dataset)
    : context_(context),
      preprocessing_(preprocessing),
      input_bytes_(preprocessing.format().input_bytes()),
      further_bytes_(preprocessing.format().further.bytes()),
      target_bytes_(4 * dataset.target.stored_values()),
      writer_(begin_store(store, preprocessing, counts, dataset)),
      total_(std::reduce(counts.begin(), counts.end())) {}

std::span<std::byte> ImageWriter::add(std::string path, Split split) {
  const std::int64_t threads = std::max(context_.threads, 1);
  if (std::ssize(paths_) >=
      std::clamp(kBatchBytes / input_bytes_, 4 * threads, kImagesPerThread * threads)) {
    flush();
  }
  paths_.push_back(std::move(path));
  splits_.push_back(split);
  records_.resize(paths_.size() * input_bytes_);
  targets_.resize(paths_.size() * target_bytes_);
  return std::span(targets_).last(target_bytes_);
}

void ImageWriter::flush() {
  const auto progressed = [&](std::int64_t count) {
    if (context_.progressed) context_.progressed({"decoding images", done_ + count, total_});
  };
  for (Diagnosis& problem : preprocessing_.image.encode(
           paths_, preprocessing_.input, records_, input_bytes_, context_.threads, progressed)) {
    problems_.add(std::move(problem));
  }
  for (std::int64_t i = 0; i < std::ssize(paths_); ++i) {
    const StoreWriter::Row row = writer_.add_row(splits_[i]);
    std::copy_n(records_.begin() + i * input_bytes_, row.input.size(), row.input.begin());
    std::copy_n(targets_.begin() + i * target_bytes_, row.target.size(), row.target.begin());
    if (is_blank(row.input.first(preprocessing_.input.count())) && ++blank_ == 1)
      first_blank_ = paths_[i];
  }
  progressed(std::ssize(paths_));
  done_ += std::ssize(paths_);
  paths_.clear();
  splits_.clear();
}

void ImageWriter::finish(Dataset& dataset) {
  flush();
  problems_.throw_if_any();
  if (blank_ * 2 > total_) {
    dataset.warnings.push_back(
        {"blank_images",
         fmt::format("{} of {} come out as one even grey, such as {}", format_count(blank_),
                     pluralize(total_, "image"), first_blank_),
         "check how they were saved; if their detail is fine, raise `data.image.size`"});
  }
  writer_.finish(dataset);
}

}  // namespace gpurun
