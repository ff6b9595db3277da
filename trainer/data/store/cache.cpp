#include "trainer/data/store/cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <ctime>
#include <tuple>
#include <utility>

#include "common/core/folders.h"
#include "common/core/paths.h"
#include "common/core/version.h"
#include "common/schema/emit.h"
#include "common/schema/scalars.h"
#include "common/spec/sections.h"
#include "trainer/data/refuse.h"
#include "trainer/data/store/locks.h"
#include "trainer/data/store/store_file.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStoreEnding = ".store";

/// The section as a job file has it, less its files and what is done only on the device.
std::string options_of(DataSpec spec) {
  spec.train = spec.test = spec.validation.source = {};
  spec.augment = {};
  static const schema::Type<DataSpec> kSection = data_section();
  // A job file says only `none` for a fraction of 0, whatever else was given with it.
  return fmt::format("{} {} {}", static_cast<int>(spec.validation.by), spec.validation.column,
                     schema::to_json(kSection.write(spec)));
}

/// Adds its path, size and times, and returns whether it is a regular file. There may be a million
/// examples, so none is opened.
bool add_status(Hash& hash, const std::string& path) {
  hash.add(path);
  struct stat status {};
  // The reader says what is wrong with such a file.
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  for (const std::int64_t value : {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                                   status.st_ctim.tv_sec, status.st_ctim.tv_nsec}) {
    hash.add(value);
  }
  return true;
}

void add_file(Hash& hash, const fs::path& path) {
  // Opening it first makes NFS fetch its latest status.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!add_status(hash, path)) return;
  // A script can rewrite a small file within one tick of the file system's clock.
  std::vector<std::byte> start(1U << 16U);
  const ssize_t count = ::read(file.get(), start.data(), start.size());
  if (count > 0) hash.add_bytes(std::span(start).first(count));
}

void add_pretrained(Hash& hash, const PretrainedInput& model) {
  const auto& [kind, height, width, channels, vocabulary, packed] = model.shape;
  const ImageFraming& framing = model.framing;
  hash.add(kind);
  for (const std::int64_t size :
       {height, width, channels, vocabulary, framing.shorter_side, framing.height, framing.width})
    hash.add(size);
  for (const bool flag : {packed, framing.rounds_to_even, model.fixed_size}) hash.add(flag);
  hash.add(framing.filter);
  hash.add(model.tokenizer);
  if (!model.causal) return;
  hash.add(model.chat_template);
  for (const auto& [name, token] : model.special_tokens) {
    hash.add(name);
    hash.add(token);
  }
}

std::optional<fs::path> folder_in(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr || *value != '/') return std::nullopt;
  return value;
}

bool remove_if_idle(const fs::path& path, std::time_t idle_seconds) {
  // The job that has just written it is about to open it.
  if (path_exists(lock_path_of(path))) return false;
  const Descriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
  const LockState use = file ? lock_state_of(file.get()) : LockState::held;
  if (use == LockState::held || (use == LockState::unknown && idle_seconds < kUnusedSeconds))
    return false;
  return ::unlink(path.c_str()) == 0;
}

[[noreturn]] void refuse_folder(std::string where, std::string cause) {
  throw Error({.fault = Fault::system, .where = std::move(where), .cause = std::move(cause)});
}

}  // namespace

std::string store_name(const DataRequest& request, const Sources& sources) {
  Hash hash;
  hash.add(kStoreVersion);
  hash.add(version());
  const ValidationSpec& validation = request.spec.validation;
  const bool seeded = !validation.source.given() && validation.fraction > 0 &&
                      validation.by != ValidationSpec::By::last;
  hash.add(seeded ? request.seed : 0);
  hash.add(request.first_layer == FirstLayer::unknown ? FirstLayer::other : request.first_layer);
  hash.add(request.inherited_preprocessing);
  hash.add(request.rules);
  hash.add(request.takes_all_columns);
  hash.add(request.spec.task ? FewValues::classes : request.few_values);
  if (request.pretrained) add_pretrained(hash, *request.pretrained);
  for (const SourceSpec& source : sources.by_split) {
    hash.add(source.files.size());
    for (const fs::path& file : source.files) add_file(hash, file);
    add_file(hash, source.inputs);
    add_file(hash, source.targets);
  }
  for (const ExampleFiles& examples : sources.examples) {
    hash.add(examples.paths.size());
    for (const std::string& path : examples.paths) add_status(hash, path);
  }
  hash.add(options_of(request.spec));
  return hash.digest().append(kStoreEnding);
}

fs::path user_cache() {
  std::optional<fs::path> base = folder_in("XDG_CACHE_HOME");
  if (const auto home = folder_in("HOME"); !base && home) base = *home / ".cache";
  if (!base) refuse_folder("HOME", "it names no folder");
  fs::path folder = *base / "gpurun";
  std::error_code error;
  fs::create_directories(*base, error);
  if (error) refuse_folder(base->string(), "cannot make it: " + error.message());
  if (::mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST)
    throw_errno(folder.string(), "make it");
  return folder;
}

fs::path temporary_folder() { return folder_in("TMPDIR").value_or("/tmp"); }

fs::path temporary_cache() {
  fs::path folder = temporary_folder() / fmt::format("gpurun-cache-{}", ::geteuid());
  if (::mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST)
    throw_errno(folder.string(), "make it");
  struct stat status {};
  if (::lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != ::geteuid() || (status.st_mode & 077U) != 0) {
    refuse_folder(folder.string(), "it is somebody else's, or open to others");
  }
  return folder;
}

CacheLimits chosen_cache_limits() {
  constexpr const char* kVariable = "GPURUN_CACHE_SIZE";
  const char* value = std::getenv(kVariable);
  if (value == nullptr || *value == '\0') return {};
  CacheLimits limits{.bytes = 0, .chosen = true};
  schema::Reader reader;
  if (std::string_view(value) == "0" ||
      schema::size().read(schema::Node::string(value), limits.bytes, reader)) {
    return limits;
  }
  refuse_key(kVariable, fmt::format("{} is not a size", excerpt(value)),
             "write it as in 512M or 50GiB, or 0 to keep nothing");
}

void trim_cache(const fs::path& folder, const CacheLimits& limits) {
  struct Entry {
    timespec used;
    ino_t file;
    std::int64_t bytes;
    fs::path path;
  };
  remove_abandoned_files(folder);
  std::vector<Entry> stores;
  std::int64_t bytes = 0;
  const std::time_t now = std::time(nullptr);
  for (const fs::path& path : list_folder(folder)) {
    struct stat status {};
    if (::lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (path.extension() == kStoreEnding) {
      // The names of one file share its size.
      const auto names = std::max<std::int64_t>(static_cast<std::int64_t>(status.st_nlink), 1);
      bytes +=
          stores.emplace_back(Entry{status.st_atim, status.st_ino, status.st_size / names, path})
              .bytes;
    } else if (path == lock_path_of(path)) {
      remove_lock_if_abandoned(path);
    }
  }
  std::int64_t allowed = limits.bytes;
  std::error_code error;
  if (const fs::space_info space = fs::space(folder, error); !error && !limits.chosen) {
    allowed = std::min(allowed, static_cast<std::int64_t>((space.available + bytes) / 4));
  }
  std::ranges::sort(stores, [](const Entry& a, const Entry& b) {
    return std::tie(a.used.tv_sec, a.used.tv_nsec, a.file) <
           std::tie(b.used.tv_sec, b.used.tv_nsec, b.file);
  });
  std::int64_t count = std::ssize(stores);
  for (ino_t last = 0; const Entry& store : stores) {
    // A file is gone only with its last name.
    if (std::exchange(last, store.file) != store.file && bytes <= allowed && count <= limits.stores)
      break;
    if (!remove_if_idle(store.path, now - store.used.tv_sec)) continue;
    bytes -= store.bytes;
    --count;
  }
}

}  // namespace gpurun
