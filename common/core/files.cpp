#include "common/core/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "common/core/atomic_file.h"
#include "common/core/folders.h"

namespace gpurun {

void write_all(int descriptor, std::string_view bytes, std::string_view where) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) throw_errno(where, "write");
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void write_atomically(const std::filesystem::path& path, std::string_view bytes, Readers readers) {
  AtomicFile file(path, readers);
  file.append(bytes);
  file.commit();
}

bool is_draft(const std::filesystem::path& path) {
  const std::string writer = path.stem().extension().string();
  return path.filename().string().starts_with('.') && path.extension() == ".tmp" &&
         writer.size() > 1 && writer.find_first_not_of("0123456789", 1) == std::string::npos;
}

void remove_drafts(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const std::filesystem::path& entry : list_folder(folder)) {
    if (is_draft(entry)) std::filesystem::remove_all(entry, ignored);
  }
}

MappedFile::MappedFile(const std::filesystem::path& path, Fault fault) {
  // O_NONBLOCK: opening a named pipe would wait for a writer.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) throw_errno(path.string(), "open it", fault);
  if (!S_ISREG(status.st_mode)) {
    throw Error(
        {fault, path.string(),
         S_ISDIR(status.st_mode) ? "this is a folder, not a file" : "this is not a regular file",
         "name a file"});
  }
  size_ = static_cast<std::size_t>(status.st_size);
  if (size_ == 0) return;
  void* start = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) throw_errno(path.string(), "map it into memory", fault);
  start_ = {static_cast<std::byte*>(start), [size = size_](std::byte* p) { ::munmap(p, size); }};
}

std::string_view MappedFile::text() const {
  return {reinterpret_cast<const char*>(start_.get()), size_};
}

}  // namespace gpurun
