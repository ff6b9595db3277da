#include "runner/job/open_folder.h"

#include <fcntl.h>

#include <string>

#include "common/core/error.h"

namespace gpurun {

OpenFolder::OpenFolder(const std::filesystem::path& path)
    : descriptor_(std::make_shared<const Descriptor>(
          ::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC))) {
  if (!*descriptor_) throw_errno(path.string(), "open the folder", Fault::invalid_job);
  first_path_ = std::filesystem::canonical(path);
}

std::filesystem::path OpenFolder::path() const {
  std::error_code error;
  const std::filesystem::path now =
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor_->get()), error);
  return error ? first_path_ : now;
}

}  // namespace gpurun
