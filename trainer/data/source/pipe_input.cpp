#include "trainer/data/source/pipe_input.h"

#include <poll.h>

#include <cerrno>
#include <map>
#include <mutex>
#include <utility>

#include "common/core/error.h"
#include "trainer/data/refuse.h"

namespace gpurun {

std::shared_ptr<PipeInput> PipeInput::of(Descriptor file, const struct stat& status) {
  static std::mutex mutex;
  static std::map<std::pair<dev_t, ino_t>, std::shared_ptr<PipeInput>> opened;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<PipeInput>& pipe = opened[{status.st_dev, status.st_ino}];
  if (!pipe) pipe = std::make_shared<PipeInput>(std::move(file));
  return pipe;
}

std::size_t PipeInput::take(std::span<char> buffer, const std::string& name) {
  while (!ended_) {
    // No deadline: as for any filter, the writer says when the input ends.
    pollfd wanted{.fd = file_.get(), .events = POLLIN};
    const ssize_t count =
        ::poll(&wanted, 1, -1) < 0 ? -1 : ::read(file_.get(), buffer.data(), buffer.size());
    if (count > 0) return static_cast<std::size_t>(count);
    ended_ = count == 0;
    if (!ended_ && errno != EINTR && errno != EAGAIN) {
      throw_errno(name, "read it", Fault::invalid_data);
    }
  }
  return 0;
}

std::size_t PipeInput::read_at(std::size_t offset, std::span<char> buffer,
                               const std::string& name) {
  if (offset < kept_.size()) return kept_.copy(buffer.data(), buffer.size(), offset);
  if (offset != taken_) {
    refuse_data(name, "this is a pipe, and the data would have to be read a second time",
                "save the data to a file, and name that");
  }
  const std::size_t count = take(buffer, name);
  taken_ += count;
  if (taken_ <= kKeptBytes) {
    kept_.append(buffer.data(), count);
  } else {
    std::string().swap(kept_);
  }
  return count;
}

}  // namespace gpurun
