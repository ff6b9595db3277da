// Python finds a module by listing its folder, so a listing shows the snapshot's files even if
// they are gone, and leaves out new ones that would be imported in their place or beside them.
#include <dirent.h>
#include <fcntl.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "runner/launch/snapshot/preload/hook.h"
#include "runner/launch/snapshot/preload/tree.h"

namespace gpurun::preload {
namespace {

struct Listing {
  std::atomic<DIR*> given = nullptr;  ///< The program's handle. Null while the place is free.
  DIR* copies = nullptr;
  char* folder = nullptr;
};

// A walk holds one for each level. Any beyond these show the folder as it is.
std::array<Listing, 64> listings;

Listing* sparse_pool_of(const DIR* given) {
  for (Listing& listing : listings) {
    if (listing.given == given) return &listing;
  }
  return nullptr;
}

bool is_hidden(const char* folder, const char* name) {
  Path entry;
  Path other;
  entry.add(folder).add("/").add(name);
  if (is_module(entry)) {
    // A package may import all of its modules, and a new one may be half written.
    return holds(Kind::code, other.add(folder).add("/__init__.py")) && !holds(Kind::code, entry) &&
           !was_added(entry);
  }
  // A package would be taken before the module of its name.
  return holds(Kind::code, other.add(entry.text()).add(".py")) && !holds(Kind::folder, entry) &&
         exists(entry.add("/__init__.py").text());
}

bool is_gone(const char* folder, const char* name) {
  Path entry;
  entry.add(folder).add("/").add(name);
  return !exists(entry.text()) && (holds_file(entry) || holds(Kind::folder, entry));
}

template <typename Entry>
Entry* read_entry(DIR* given, Entry* (*next)(DIR*)) {
  const Listing* listing = given != nullptr ? sparse_pool_of(given) : nullptr;
  if (listing == nullptr) return next(given);
  while (Entry* entry = next(given)) {
    if (!is_hidden(listing->folder, entry->d_name)) return entry;
  }
  while (Entry* entry = next(listing->copies)) {
    if (is_gone(listing->folder, entry->d_name)) return entry;
  }
  return nullptr;
}

}  // namespace

GPURUN_HOOK(dirent*, readdir, (DIR * given)) { return read_entry(given, GPURUN_NEXT(readdir)); }

GPURUN_HOOK(dirent64*, readdir64, (DIR * given)) {
  return read_entry(given, GPURUN_NEXT(readdir64));
}

GPURUN_HOOK(void, rewinddir, (DIR * given)) {
  const auto next = GPURUN_NEXT(rewinddir);
  if (const Listing* listing = sparse_pool_of(given)) next(listing->copies);
  next(given);
}

GPURUN_HOOK(int, closedir, (DIR * given)) {
  const auto next = GPURUN_NEXT(closedir);
  if (Listing* listing = given != nullptr ? sparse_pool_of(given) : nullptr) {
    next(listing->copies);
    std::free(listing->folder);
    listing->given = nullptr;
  }
  return next(given);
}

GPURUN_HOOK(DIR*, opendir, (const char* path)) {
  const auto next = GPURUN_NEXT(opendir);
  DIR* given = next(path);
  Path folder;
  Path copy;
  if (given == nullptr && (errno != ENOENT || *path == '\0')) return nullptr;
  if (!find(AT_FDCWD, copy.add(path).add("/.").text(), folder)) return given;
  DIR* copies = next(copy_of(folder, copy));
  if (given == nullptr || copies == nullptr) return given != nullptr ? given : copies;
  for (Listing& listing : listings) {
    if (DIR* none = nullptr; !listing.given.compare_exchange_strong(none, given)) continue;
    listing.copies = copies;
    listing.folder = ::strdup(folder.text());
    return given;
  }
  hook_closedir(copies);
  return given;
}

}  // namespace gpurun::preload
