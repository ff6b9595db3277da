#pragma once

#include "runner/launch/snapshot/layout.h"
#include "runner/launch/snapshot/preload/path.h"

// The program's files as the snapshot shows them. `at` is the folder of a relative path, as for
// openat(2). Nothing here calls a function that the library replaces, or changes `errno`.
namespace gpurun::preload {

using snapshot::Kind;

/// Whether the snapshot has this absolute path as that kind, and the program has not written it.
[[nodiscard]] bool holds(Kind kind, const Path& path);
[[nodiscard]] bool holds_file(const Path& path);
/// Whether the program has created that module.
[[nodiscard]] bool was_added(const Path& path);
[[nodiscard]] bool is_module(const Path& path);

/// Puts the absolute path under which the snapshot has it into `original`. False if it has not.
[[nodiscard]] bool find(int at, const char* path, Path& original);
/// Makes `copy` the path of an original's copy, and returns its text.
const char* copy_of(const Path& original, Path& copy);

/// What to read in place of `path`: itself, or else a copy, whose path is put into `copy`. A folder
/// gives way to its copy only if it is gone, and unless the caller `follows`, a link never does.
[[nodiscard]] const char* to_read(int at, const char* path, Path& copy, bool follows = true);
/// Notes that the program runs under the snapshot.
void note_use();

/// Notes that the program has created, written or removed `path`.
void note_change(int at, const char* path);
/// Creates the folder above `path`, if the snapshot has it and it is gone. Returns whether it has.
[[nodiscard]] bool restore_parent(int at, const char* path);

/// In the real tree. A link counts, wherever it leads.
[[nodiscard]] bool exists(const char* path);

}  // namespace gpurun::preload
