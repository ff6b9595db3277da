#include "trainer/pretrained/hub/file_hash.h"

#include <fmt/core.h>
#include <nettle/nettle-meta.h>
#include <nettle/version.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/core/error.h"

namespace gpurun::hub {

bool has_hash(const Descriptor& file, const std::filesystem::path& path, const std::string& hash,
              const std::function<void()>& tick) {
  const bool of_git = hash.size() == 40;
  const nettle_hash& method = of_git ? nettle_sha1 : nettle_sha256;
  std::vector<std::max_align_t> context(method.context_size / sizeof(std::max_align_t) + 1);
  method.init(context.data());
  if (of_git) {
    const std::string start = fmt::format("blob {}", ::lseek(file.get(), 0, SEEK_END));
    // With its zero byte.
    method.update(context.data(), start.size() + 1,
                  reinterpret_cast<const std::uint8_t*>(start.c_str()));
  }
  std::vector<std::uint8_t> piece(std::size_t{1} << 20);
  for (off_t offset = 0;;) {
    const ssize_t count = ::pread(file.get(), piece.data(), piece.size(), offset);
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw_errno(path.string(), "read it");
    method.update(context.data(), count, piece.data());
    offset += count;
    tick();
  }

  piece.resize(method.digest_size);
#if NETTLE_VERSION_MAJOR >= 4
  method.digest(context.data(), piece.data());
#else
  method.digest(context.data(), piece.size(), piece.data());
#endif
  std::string digits;
  for (const std::uint8_t byte : piece) digits += fmt::format("{:02x}", byte);
  return digits == hash;
}

}  // namespace gpurun::hub
