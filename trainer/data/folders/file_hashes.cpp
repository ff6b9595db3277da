#include "trainer/data/folders/file_hashes.h"

#include <xxhash.h>

#include <numeric>

#include "common/text/utf8.h"
#include "trainer/data/folders/for_each_file.h"
#include "trainer/data/images/file_content.h"
#include "trainer/data/text/text_file.h"

namespace gpurun {

std::vector<std::uint64_t> hash_files(std::span<const std::string> paths, SourceKind kind,
                                      const DataRequest& request) {
  // A file that cannot be read keeps its number, and is refused with the others when they are read.
  std::vector<std::uint64_t> hashes(paths.size());
  std::iota(hashes.begin(), hashes.end(), 0);
  const auto hash_of = [](std::string_view bytes) {
    return XXH3_64bits(bytes.data(), bytes.size());
  };
  const auto hash = [&](std::size_t i) {
    hashes[i] = kind == SourceKind::text_folders
                    ? hash_of(folded(read_text_file(paths[i], request.spec.encoding.value_or(""))))
                    : hash_of(FileContent(paths[i]).bytes());
  };
  const PreparationContext& context = request.context;
  for_each_file(paths.size(), context.threads, hash, [&](std::int64_t done) {
    if (context.progressed) context.progressed({"looking for copies", done, std::ssize(paths)});
  });
  return hashes;
}

}  // namespace gpurun
