#pragma once

namespace gpurun::preload {

/// Called before the program overwrites `path`. It has seen the copy, so what somebody has put into
/// the real file since would be lost. Such a file is first saved beside itself.
void save_later_edit(int at, const char* path);

}  // namespace gpurun::preload
