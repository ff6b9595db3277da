#pragma once

#include <filesystem>
#include <functional>

#include "trainer/data/dataset.h"
#include "trainer/data/source/sources.h"

namespace gpurun {

/// How a store comes to be.
struct StoreRecipe {
  /// Reads the sources into a store at the path.
  std::function<void(const std::filesystem::path&)> write;
  /// A second request that would give the same store.
  std::function<DataRequest(const Dataset&)> equivalent;
};

/// The store for a request: found in a cache, awaited from another job, or written now. Where no
/// cache can take it, it is a file without a name that lasts as long as the dataset.
[[nodiscard]] Dataset supply_store(const DataRequest& request, const Sources& sources,
                                   const StoreRecipe& recipe);

}  // namespace gpurun
