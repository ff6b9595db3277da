#include "runner/submit/file_transaction.h"

#include "common/core/error.h"
#include "common/core/files.h"
#include "common/core/folders.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

fs::path aside(const fs::path& folder) { return folder.native() + ".old"; }

}  // namespace

void FileTransaction::expect(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::symlink_status(path, ignored);
  if (fs::is_regular_file(status)) {
    const bool open = (status.permissions() & (fs::perms::group_read | fs::perms::others_read)) !=
                      fs::perms::none;
    before_.push_back({path, std::string(MappedFile(path, Fault::system).text()),
                       open ? FileAccess::all : FileAccess::owner});
  } else if (status.type() == fs::file_type::not_found) {
    if (path.has_relative_path()) expect(path.parent_path());
    created(path);
  }
}

void FileTransaction::write(const fs::path& file, std::string_view bytes, FileAccess readers) {
  expect(file);
  make_folders(file.parent_path());
  write_atomically(file, bytes, readers);
}

void FileTransaction::write(const std::vector<StoredFile>& files) {
  for (const StoredFile& file : files) write(file.path, file.text, file.readers);
}

void FileTransaction::remove(const fs::path& file) {
  expect(file);
  fs::remove(file);
}

void FileTransaction::set_aside(const fs::path& folder) {
  fs::remove_all(aside(folder));
  if (fs::exists(folder)) fs::rename(folder, aside(folder));
  replaced_.push_back(folder);
}

void FileTransaction::keep() {
  std::error_code ignored;
  for (const fs::path& folder : replaced_) fs::remove_all(aside(folder), ignored);
}

void FileTransaction::undo() {
  for (; !replaced_.empty(); replaced_.pop_back()) {
    std::error_code ignored;
    fs::remove_all(replaced_.back(), ignored);
    fs::rename(aside(replaced_.back()), replaced_.back(), ignored);
  }
  for (; !before_.empty(); before_.pop_back()) {
    const auto& [path, bytes, readers] = before_.back();
    std::error_code ignored;
    try {
      if (bytes) write_atomically(path, *bytes, readers);
      if (!bytes) fs::remove(path, ignored);
    } catch (const Error&) {
      continue;  // The user needs the error that led here, not this one.
    }
  }
}

}  // namespace gpurun
