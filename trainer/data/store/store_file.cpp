#include "trainer/data/store/store_file.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cstring>

#include "common/core/pages.h"
#include "trainer/data/checks/checks.h"
#include "trainer/data/encoders/preprocessing.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

constexpr std::array<char, 8> kMagic = {'g', 'p', 'u', 'r', 'u', 'n', 'D', 'S'};
constexpr std::int64_t kAlignment = 64;
constexpr std::size_t kFlushBytes = 1U << 20U;
constexpr std::int64_t kWritebackBytes = 8U << 20U;

using Digest = std::array<char, 32>;

/// The start of the file, in the host's byte order; on another, the version does not match.
struct Header {
  std::array<char, 8> magic = kMagic;
  std::int64_t version = kStoreVersion;
  std::int64_t encoding = 0;
  std::int64_t values = 0;
  std::int64_t slots = 0;
  std::int64_t width = 0;
  std::int64_t targets = 0;
  FurtherFields further;
  RowCounts rows{};
  std::array<std::int64_t, 2 * kSplits.size()> starts{};  ///< Inputs, then targets, per split.
  std::int64_t description_start = 0;                     ///< It runs to the end of the file.
  Digest content{};                                       ///< Of the sections' hashes.
  Digest check{};                                         ///< Of this header and the description.
};
static_assert(std::has_unique_object_representations_v<Header>);

Digest digest_of(const Hash& hash) {
  Digest digest{};
  hash.digest().copy(digest.data(), digest.size());
  return digest;
}

Digest check_of(Header header, std::string_view description) {
  header.check = {};
  Hash hash;
  hash.add_bytes(std::as_bytes(std::span(&header, 1)));
  hash.add(description);
  return digest_of(hash);
}

Digest content_of(const Dataset& dataset) {
  Hash content;
  for (const Records* records : {&dataset.train, &dataset.validation, &dataset.test}) {
    for (const std::span<const std::byte> bytes : {records->inputs, records->targets}) {
      Hash section;
      read_through(bytes, [&](std::span<const std::byte> part) { section.add_bytes(part); });
      content.add(section.digest());
    }
  }
  return digest_of(content);
}

std::string fingerprint_of(const Dataset& dataset, const Digest& content) {
  Hash hash;
  hash.add(std::string_view(content.data(), content.size()));
  hash.add(without_dialect(dataset.preprocessing));
  hash.add(dataset.target.task);
  for (const std::string& name : dataset.target.classes) hash.add(name);
  for (const double mean : dataset.target.mean) hash.add(mean);
  for (const double scale : dataset.target.scale) hash.add(scale);
  return hash.digest();
}

void attach_rows(Dataset& dataset, const Header& header, std::span<const std::byte> bytes) {
  const RecordFormat format{.encoding = static_cast<Encoding>(header.encoding),
                            .values = header.values,
                            .slots = header.slots,
                            .width = header.width,
                            .targets = header.targets,
                            .further = header.further};
  const std::array splits = {&dataset.train, &dataset.validation, &dataset.test};
  for (std::size_t i = 0; i < splits.size(); ++i) {
    const std::int64_t rows = header.rows[i];
    *splits[i] = {.format = format,
                  .rows = rows,
                  .inputs = bytes.subspan(header.starts[2 * i], rows * format.input_bytes()),
                  .targets = bytes.subspan(header.starts[2 * i + 1], rows * format.target_bytes())};
  }
}

/// The description, with the warnings that the written rows give cause for.
std::string describe(Dataset dataset, const Header& header, TemporaryFile& temporary) {
  // The file reaches as far as its last section once a byte follows that.
  temporary.write_at(header.description_start, std::array{std::byte{}});
  dataset.mapping = MappedFile(temporary.path(), Fault::system);
  attach_rows(dataset, header, dataset.mapping.bytes());
  const std::vector<Notice> found = check_data(dataset);
  dataset.warnings.insert(dataset.warnings.end(), found.begin(), found.end());
  return write_description(dataset);
}

std::int64_t aligned(std::int64_t offset) {
  return (offset + kAlignment - 1) / kAlignment * kAlignment;
}

[[noreturn]] void refuse_store(const std::filesystem::path& store) {
  refuse_data(store.string(), "the prepared data is damaged, or from another version of gpurun",
              "run the job again, which prepares it anew");
}

}  // namespace

StoreWriter::StoreWriter(std::filesystem::path store, const RecordFormat& format,
                         const RowCounts& capacity)
    : store_(std::move(store)),
      file_(store_.parent_path()),
      format_(format),
      capacity_(capacity),
      end_(aligned(sizeof(Header))) {
  for (std::size_t i = 0; i < sections_.size(); ++i) {
    sections_[i].start = end_;
    const std::int64_t row_bytes = i % 2 == 0 ? format.input_bytes() : format.target_bytes();
    end_ = aligned(end_ + capacity[i / 2] * row_bytes);
  }
  file_.require_room(end_);
}

StoreWriter::Row StoreWriter::add_row(Split split) {
  const auto index = static_cast<std::size_t>(split);
  ensure(++rows_[index] <= capacity_[index], "a split has room for its rows");
  return {.input = extend(sections_[2 * index], format_.input_bytes()),
          .target = extend(sections_[2 * index + 1], format_.target_bytes())};
}

std::span<std::byte> StoreWriter::extend(Section& section, std::int64_t bytes) {
  if (section.pending.size() >= kFlushBytes) flush(section);
  section.pending.resize(section.pending.size() + bytes);
  return std::span(section.pending).last(bytes);
}

void StoreWriter::add_rows(Split split, std::span<const std::byte> inputs,
                           std::span<const std::byte> targets) {
  const auto index = static_cast<std::size_t>(split);
  rows_[index] += std::ssize(targets) / format_.target_bytes();
  ensure(rows_[index] <= capacity_[index], "a split has room for its rows");
  append(sections_[2 * index], inputs);
  append(sections_[2 * index + 1], targets);
}

void StoreWriter::append(Section& section, std::span<const std::byte> bytes) {
  const bool worth_a_call = bytes.size() >= kFlushBytes / 16;
  if (worth_a_call || section.pending.size() >= kFlushBytes) flush(section);
  if (worth_a_call) {
    write(section, bytes);
  } else {
    section.pending.insert(section.pending.end(), bytes.begin(), bytes.end());
  }
}

void StoreWriter::write(Section& section, std::span<const std::byte> bytes) {
  file_.write_at(section.start + section.written, bytes);
  section.hash.add_bytes(bytes);
  section.written += std::ssize(bytes);
  if (section.written - section.sent < kWritebackBytes) return;
  file_.start_writeback(section.start + section.sent, section.written - section.sent);
  section.sent = section.written;
}

void StoreWriter::flush(Section& section) {
  write(section, section.pending);
  section.pending.clear();
}

void StoreWriter::finish(const Dataset& description) {
  Header header{.encoding = static_cast<std::int64_t>(format_.encoding),
                .values = format_.values,
                .slots = format_.slots,
                .width = format_.width,
                .targets = format_.targets,
                .further = format_.further,
                .rows = rows_,
                .description_start = end_};
  Hash content;
  for (std::size_t i = 0; i < sections_.size(); ++i) {
    flush(sections_[i]);
    header.starts[i] = sections_[i].start;
    content.add(sections_[i].hash.digest());
  }
  const std::string text = describe(description, header, file_);
  header.content = digest_of(content);
  header.check = check_of(header, text);
  file_.write_at(end_, std::as_bytes(std::span(text)));
  file_.write_at(0, std::as_bytes(std::span(&header, 1)));
  file_.publish(store_);
}

Dataset read_store(const std::filesystem::path& store, Verify verify) {
  auto lease =
      std::make_shared<Descriptor>(::open(store.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!*lease) throw_errno(store.string(), "open the prepared data", Fault::invalid_data);
  ::flock(lease->get(), LOCK_SH | LOCK_NB);
  const MappedFile mapping(store, Fault::invalid_data);
  const std::span<const std::byte> bytes = mapping.bytes();

  Header header;
  if (bytes.size() < sizeof header) refuse_store(store);
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.magic != kMagic || header.version != kStoreVersion ||
      static_cast<std::size_t>(header.description_start) > bytes.size()) {
    refuse_store(store);
  }
  const std::string_view description = mapping.text().substr(header.description_start);
  if (header.check != check_of(header, description)) refuse_store(store);

  Dataset dataset = read_description(description);
  attach_rows(dataset, header, bytes);
  if (verify == Verify::content && content_of(dataset) != header.content) refuse_store(store);

  // The time of access orders the cache, and many file systems do not keep it by themselves.
  const std::array<timespec, 2> times = {{{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}}};
  ::futimens(lease->get(), times.data());
  dataset.store = store;
  dataset.fingerprint = fingerprint_of(dataset, header.content);
  dataset.mapping = mapping;
  dataset.lease = std::move(lease);
  return dataset;
}

}  // namespace gpurun
