#include "trainer/data/sources/byte_stream.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <map>
#include <mutex>
#include <new>
#include <utility>

#include "common/core/error.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

[[noreturn]] void refuse_irregular(const std::filesystem::path& path) {
  refuse_data(path.string(), "this is not a regular file",
              "save the data to a file, and name that");
}

}  // namespace

std::shared_ptr<PipeInput> PipeInput::of(Descriptor file, const struct stat& status) {
  static std::mutex mutex;
  static std::map<std::pair<dev_t, ino_t>, std::shared_ptr<PipeInput>> opened;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<PipeInput>& pipe = opened[{status.st_dev, status.st_ino}];
  if (!pipe) pipe = std::make_shared<PipeInput>(std::move(file));
  return pipe;
}

bool PipeInput::has_data(std::size_t offset, std::chrono::milliseconds timeout) const {
  if (offset < taken_ || ended_) return true;
  pollfd wanted{.fd = file_.get(), .events = POLLIN};
  return ::poll(&wanted, 1, static_cast<int>(timeout.count())) > 0;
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
  if (const std::size_t first = taken_ - kept_.size(); first <= offset && offset < taken_)
    return kept_.copy(buffer.data(), buffer.size(), offset - first);
  if (offset != taken_) {
    refuse_data(name, "this is a pipe, and the data would have to be read a second time",
                "save the data to a file, and name that");
  }
  const std::size_t count = take(buffer, name);
  taken_ += count;
  if (kept_.size() + count > kKeptBytes) kept_.erase(0, kKeptBytes / 4);
  kept_.append(buffer.data(), count);
  return count;
}

struct ByteStream::Gzip {
  Gzip() {
    if (inflateInit2(&stream, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  }
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;
  ~Gzip() { inflateEnd(&stream); }

  z_stream stream{};
  bool between_members = false;  ///< Joined gzip files are one valid file.
  std::array<char, 1U << 17U> packed{};
};

bool is_standard_input(const std::filesystem::path& path) {
  return path == "-" || path == "/dev/stdin";
}

std::string name_of_input(const std::filesystem::path& path) {
  return is_standard_input(path) ? "standard input" : path.string();
}

void require_regular_file(const std::filesystem::path& path) {
  struct stat status {};
  // Opening says best what is wrong with a file that is not there.
  if (::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) refuse_irregular(path);
}

ByteStream::ByteStream(const std::filesystem::path& path)
    : name_(name_of_input(path)),
      // O_NONBLOCK: opening a named pipe would wait for a writer.
      file_(is_standard_input(path) ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  if (!file_ || ::fstat(file_.get(), &status) != 0) {
    throw_errno(name_, "open it", Fault::invalid_data);
  }
  if (S_ISREG(status.st_mode)) {
    // The shell may have read a part of a file that it redirects.
    offset_ = static_cast<std::size_t>(std::max<off_t>(::lseek(file_.get(), 0, SEEK_CUR), 0));
    size_ = status.st_size;
  } else if (S_ISFIFO(status.st_mode) || is_standard_input(path)) {
    pipe_ = PipeInput::of(std::move(file_), status);
  } else {
    refuse_irregular(path);
  }
  const std::size_t start = offset_;
  std::array<char, 2> magic{};
  if (read(magic) == 2 && magic[0] == '\x1f' && magic[1] == '\x8b') {
    gzip_ = std::make_unique<Gzip>();
  }
  offset_ = start;
}

ByteStream::~ByteStream() = default;

std::size_t ByteStream::read(std::span<char> buffer) {
  std::size_t filled = 0;
  while (filled < buffer.size()) {
    const std::span<char> rest =
        buffer.subspan(filled, std::min<std::size_t>(buffer.size() - filled, 1U << 30U));
    const std::size_t count = gzip_ ? unpack(rest) : read_file(rest);
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

std::size_t ByteStream::read_file(std::span<char> buffer) {
  while (true) {
    const ssize_t count =
        pipe_ ? static_cast<ssize_t>(pipe_->read_at(offset_, buffer, name_))
              : ::pread(file_.get(), buffer.data(), buffer.size(), static_cast<off_t>(offset_));
    if (count >= 0) {
      offset_ += static_cast<std::size_t>(count);
      return static_cast<std::size_t>(count);
    }
    if (errno != EINTR) throw_errno(name_, "read it", Fault::invalid_data);
  }
}

std::size_t ByteStream::unpack(std::span<char> buffer) {
  z_stream& stream = gzip_->stream;
  stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
  stream.avail_out = static_cast<uInt>(buffer.size());
  while (stream.avail_out > 0) {
    if (stream.avail_in == 0) {
      stream.next_in = reinterpret_cast<Bytef*>(gzip_->packed.data());
      stream.avail_in = static_cast<uInt>(read_file(gzip_->packed));
      if (stream.avail_in == 0 && gzip_->between_members) break;
    }
    if (gzip_->between_members && *stream.next_in == 0) {  // Padding to a block size.
      ++stream.next_in;
      --stream.avail_in;
      continue;
    }
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status == Z_BUF_ERROR) {
      refuse_data(name_, "the gzip file is truncated", "download or copy it again");
    }
    if (status != Z_OK && status != Z_STREAM_END) {
      refuse_data(name_,
                  fmt::format("the gzip file is corrupt ({})",
                              stream.msg != nullptr ? stream.msg : zError(status)),
                  "download or copy it again");
    }
    gzip_->between_members = status == Z_STREAM_END;
    if (gzip_->between_members) inflateReset(&stream);
  }
  return buffer.size() - stream.avail_out;
}

}  // namespace gpurun
