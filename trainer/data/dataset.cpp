#include "trainer/data/dataset.h"

#include <fmt/core.h>

#include <utility>

#include "trainer/data/arrays/prepare_arrays.h"
#include "trainer/data/refuse.h"
#include "trainer/data/source/sources.h"
#include "trainer/data/store/cache.h"
#include "trainer/data/store/store_file.h"
#include "trainer/data/table/prepare_table.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// The job's section, with the keys that the store's reader detected.
DataSpec resolve(DataSpec spec, const Dataset& dataset) {
  const DataSpec& detected = dataset.resolved;
  spec.task = dataset.target.task;
  if (!spec.delimiter) spec.delimiter = detected.delimiter;
  if (!spec.header) spec.header = detected.header;
  if (!spec.skip_rows) spec.skip_rows = detected.skip_rows;
  if (detected.text) spec.text = detected.text;
  return spec;
}

std::optional<Dataset> find_store(const fs::path& store) {
  std::error_code error;
  if (!fs::exists(store, error)) return std::nullopt;
  try {
    return read_store(store);
  } catch (const Error&) {
    return std::nullopt;  // It is damaged, and a new one takes its place.
  }
}

Dataset build_store(const DataRequest& request, const Sources& sources, const fs::path& store) {
  const fs::path folder = store.parent_path();
  trim_cache(folder);
  if (sources[Split::train].files.empty()) {
    prepare_arrays(request, sources, store);
  } else {
    prepare_table(request, sources, store);
  }
  std::error_code ignored;
  if (store_name(request, sources) != store.filename()) {
    fs::remove(store, ignored);
    refuse_data(request.places.of("data"), "a data file changed while it was being read",
                "run the job again once the file is complete");
  }
  Dataset dataset = read_store(store);
  // The resolved job, which a run keeps and may be started from, then finds this store too.
  DataRequest resolved = request;
  resolved.spec = resolve(request.spec, dataset);
  fs::create_hard_link(store, folder / store_name(resolved, sources), ignored);
  trim_cache(folder);
  return dataset;
}

Dataset find_or_build(const DataRequest& request, const Sources& sources) {
  const std::string name = store_name(request, sources);
  std::string obstacle = "the cache folder cannot be made";
  if (const auto cache = user_cache()) {
    if (auto found = find_store(*cache / name)) return *std::move(found);
    try {
      return build_store(request, sources, *cache / name);
    } catch (const Error& error) {
      if (error.fault() != Fault::system) throw;
      const Diagnosis& diagnosis = error.diagnoses().front();
      obstacle = fmt::format("{}: {}", diagnosis.where, diagnosis.cause);
    }
  }
  const fs::path folder = temporary_cache();
  auto found = find_store(folder / name);
  Dataset dataset = found ? *std::move(found) : build_store(request, sources, folder / name);
  dataset.notices.push_back(
      {"cache_unwritable",
       fmt::format("the prepared data is in {} ({})", folder.string(), obstacle),
       "set XDG_CACHE_HOME to a writable folder with enough room"});
  return dataset;
}

}  // namespace

Dataset prepare_dataset(const DataRequest& request) {
  const Sources sources = find_sources(request);
  Dataset dataset = find_or_build(request, sources);
  dataset.resolved = resolve(request.spec, dataset);
  dataset.notices.insert(dataset.notices.begin(), sources.notices.begin(), sources.notices.end());
  return dataset;
}

Dataset open_dataset(const fs::path& store) {
  Dataset dataset = read_store(store);
  dataset.resolved = {};
  return dataset;
}

}  // namespace gpurun
