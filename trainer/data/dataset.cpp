#include "trainer/data/dataset.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>

#include "common/core/paths.h"
#include "trainer/data/prepare/prepare.h"
#include "trainer/data/refuse.h"
#include "trainer/data/store/cache.h"
#include "trainer/data/store/locks.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// The job's section, with the keys that the store's reader detected.
DataSpec resolve(DataSpec spec, const Dataset& dataset) {
  const DataSpec& detected = dataset.resolved;
  spec.task = dataset.target.task;
  if (!spec.decimal) spec.decimal = detected.decimal;
  if (!spec.date_order) spec.date_order = detected.date_order;
  // That is the delimiter where no file is delimited text.
  if (detected.delimiter != '\0') {
    if (!spec.delimiter) spec.delimiter = detected.delimiter;
    if (!spec.header) spec.header = detected.header;
    if (!spec.skip_rows) spec.skip_rows = detected.skip_rows;
  }
  if (detected.text) spec.text = detected.text;
  if (spec.text && !spec.text->unit && dataset.input.kind == ShapeKind::tokens &&
      !dataset.input.packed)
    spec.text->unit = TextSpec::Unit::word;
  if (detected.image) spec.image = detected.image;
  // Without a type, the column that these keys name would be the only input.
  if (dataset.train.format.further.width > 0) {
    if (detected.text) spec.types.emplace(detected.text->column, ColumnType::text);
    if (detected.image && !has_type(spec, ColumnType::image))
      spec.types.emplace(detected.image->column, ColumnType::image);
  }
  return spec;
}

constexpr const char* kChooseCache = "set XDG_CACHE_HOME to a writable folder with enough room";

/// Takes the store's name away, so that the system frees it however this process ends. Workers
/// reach it through this process's descriptor.
void keep_only_while_in_use(Dataset& dataset) {
  auto file = std::make_shared<Descriptor>(::open(dataset.store.c_str(), O_RDONLY | O_CLOEXEC));
  if (!*file) throw_errno(dataset.store.string(), "open the prepared data");
  ::unlink(dataset.store.c_str());
  // In a container, /proc may count processes otherwise than getpid does.
  dataset.store = fs::canonical("/proc/self") / "fd" / std::to_string(file->get());
  dataset.lease = std::move(file);
}

/// Whether data in this folder would take a large part of the job's memory.
bool costs_memory(const fs::path& folder, const Sources& sources) {
  constexpr std::uintmax_t kSmallBytes = 32U << 20U;
  struct statfs status {};
  if (::statfs(folder.c_str(), &status) != 0 || status.f_type != TMPFS_MAGIC) return false;
  if (!sources.image_column.empty()) return true;
  std::uintmax_t bytes = 0;
  for (const SourceSpec& source : sources.by_split) {
    std::vector<fs::path> files = source.files;
    if (!source.inputs.empty()) files.push_back(source.inputs);
    for (const fs::path& file : files) {
      std::error_code error;
      // A folder has no size, and counts as large.
      bytes += std::min(fs::file_size(file, error), kSmallBytes);
    }
  }
  return bytes >= kSmallBytes;
}

/// The folders that may hold a store for one run, the best first.
std::vector<fs::path> spare_folders(fs::path output) {
  std::error_code error;
  while (output.has_relative_path() && !is_folder(output)) {
    output = output.parent_path();
  }
  std::vector<fs::path> folders;
  for (const fs::path& folder : std::vector<fs::path>{output, fs::current_path(error), "/var/tmp",
                                                      temporary_folder(), "/dev/shm"}) {
    if (::access(folder.c_str(), W_OK | X_OK) == 0 && std::ranges::count(folders, folder) == 0) {
      folders.push_back(folder);
    }
  }
  return folders;
}

/// Gives the store for a request: found in a cache, awaited from another job, or written now. Where
/// no cache can take it, it is a file without a name that lasts as long as the dataset.
class StoreProvider {
 public:
  StoreProvider(const DataRequest& request, const Sources& sources)
      : request_(request),
        sources_(sources),
        name_(store_name(request, sources)),
        limits_(chosen_cache_limits()) {}

  Dataset get() {
    if (auto dataset = attempt([&] { return from_cache(user_cache()); })) return *dataset;
    if (!costs_memory(temporary_folder(), sources_)) {
      if (auto dataset = attempt([&] { return from_cache(temporary_cache()); })) {
        return noted(*dataset, "is in " + dataset->store.parent_path().string());
      }
    }
    for (const fs::path& folder : spare_folders(request_.context.output)) {
      if (auto dataset = attempt([&] { return for_this_run(folder); })) {
        return noted(*dataset,
                     fmt::format("lies on the disk of {} until this run ends", folder.string()));
      }
    }
    std::string cause = "no folder can take the prepared data";
    for (const std::string& obstacle : obstacles_) cause += "; " + obstacle;
    throw Error({.fault = Fault::missing_resource, .cause = cause, .remedy = kChooseCache});
  }

 private:
  /// Nothing if a folder fails. A fault of the data is thrown on.
  std::optional<Dataset> attempt(const std::function<Dataset()>& action) {
    try {
      return action();
    } catch (const Error& error) {
      if (error.fault() != Fault::system) throw;
      const Diagnosis& diagnosis = error.diagnoses().front();
      obstacles_.push_back(fmt::format("{}: {}", diagnosis.where, diagnosis.cause));
      return std::nullopt;
    }
  }

  [[nodiscard]] Dataset noted(Dataset dataset, const std::string& place) const {
    dataset.notices.push_back({"cache_unwritable",
                               fmt::format("the prepared data {} ({})", place, obstacles_.front()),
                               kChooseCache});
    return dataset;
  }

  [[nodiscard]] Dataset write(const fs::path& store) const {
    write_store(request_, sources_, store);
    if (store_name(request_, sources_) != name_) {
      ::unlink(store.c_str());
      refuse_data(request_.places.of("data"), "a data file changed while it was being read",
                  "run the job again once the file is complete");
    }
    return read_store(store, Verify::header);
  }

  [[nodiscard]] Dataset from_cache(const fs::path& folder) const {
    const fs::path store = folder / name_;
    // The user may just have lowered the bound.
    if (limits_.chosen) trim_cache(folder, limits_);
    if (auto found = open_if_whole(store)) return *std::move(found);
    const StoreLock lock(store, [&](const std::string& holder) {
      if (!request_.context.announce) return;
      request_.context.announce(
          {"waiting_for_data",
           fmt::format("waiting for {}, which is preparing the same data", holder), ""});
    });
    if (auto found = open_if_whole(store)) return *std::move(found);

    trim_cache(folder, limits_);
    Dataset dataset = write(store);
    const std::int64_t bytes = std::ssize(dataset.mapping.bytes());
    if (limits_.chosen && bytes > limits_.bytes) {
      keep_only_while_in_use(dataset);
      dataset.notices.push_back(
          {"cache_too_small",
           fmt::format("the prepared data takes {}, and is not kept in a cache of {}",
                       format_bytes(bytes), format_bytes(limits_.bytes)),
           "raise GPURUN_CACHE_SIZE, so that the next run need not prepare it again"});
      return dataset;
    }
    // The resolved job, which a run keeps and may be started from, finds the same store.
    DataRequest resolved = request_;
    resolved.spec = resolve(request_.spec, dataset);
    std::error_code ignored;
    fs::create_hard_link(store, folder / store_name(resolved, sources_), ignored);
    trim_cache(folder, limits_);
    return dataset;
  }

  [[nodiscard]] Dataset for_this_run(const fs::path& folder) const {
    remove_abandoned_files(folder);
    Dataset dataset = write(folder / temporary_name());
    keep_only_while_in_use(dataset);
    return dataset;
  }

  const DataRequest& request_;
  const Sources& sources_;
  std::string name_;
  CacheLimits limits_;
  std::vector<std::string> obstacles_;  ///< One for each folder that has failed.
};

}  // namespace

Dataset prepare_dataset(const DataRequest& request) {
  if (is_language_job(request)) check_language_job(request);
  Sources sources = find_sources(request);
  if (sources.kind != SourceKind::language) check_pretrained(request, sources.kind);
  if (sources.kind == SourceKind::tables) find_listed_images(request, sources);
  Dataset dataset = StoreProvider(request, sources).get();
  dataset.resolved = resolve(request.spec, dataset);
  dataset.notices.insert(dataset.notices.begin(), sources.notices.begin(), sources.notices.end());
  return dataset;
}

Dataset open_dataset(const fs::path& store, Verify verify) {
  Dataset dataset = read_store(store, verify);
  dataset.resolved = {};
  return dataset;
}

std::optional<Dataset> open_if_whole(const fs::path& store) {
  if (!path_exists(store)) return std::nullopt;
  try {
    return read_store(store);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace gpurun
