#pragma once

#include "trainer/pretrained/hub/cache.h"
#include "trainer/pretrained/hub/client.h"
#include "trainer/pretrained/hub/settings.h"

namespace gpurun::hub {

/// Puts a file into its commit's snapshot: from a blob that is there, from another process that is
/// fetching it, or from the hub. A file gets its name only once it has the right hash.
void download_to_cache(const RemoteFile& file, Client& client, const Cache& cache,
                       const Settings& settings);

}  // namespace gpurun::hub
