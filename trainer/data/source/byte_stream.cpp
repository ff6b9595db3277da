#include "trainer/data/source/byte_stream.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <new>

#include "trainer/core/error.h"
#include "trainer/data/refuse.h"

namespace gpurun {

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

ByteStream::ByteStream(const std::filesystem::path& path)
    // O_NONBLOCK: opening a named pipe would wait for a writer.
    : name_(path.string()), file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  if (!file_ || ::fstat(file_.get(), &status) != 0) {
    throw_errno(name_, "open it", Fault::invalid_data);
  }
  if (!S_ISREG(status.st_mode)) {
    refuse_data(name_, "this is not a regular file", "save the data to a file, and name that");
  }
  std::array<unsigned char, 2> magic{};
  if (::pread(file_.get(), magic.data(), 2, 0) == 2 && magic[0] == 0x1f && magic[1] == 0x8b) {
    gzip_ = std::make_unique<Gzip>();
  }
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
    const ssize_t count = ::read(file_.get(), buffer.data(), buffer.size());
    if (count >= 0) return static_cast<std::size_t>(count);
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

void refuse_foreign_format(std::string_view start, const std::string& name) {
  struct Format {
    std::string_view magic;
    const char* what;
    const char* remedy;
  };
  constexpr const char* kUnpack = "unpack it, or pack it with gzip";
  constexpr const char* kExport = "save the data as CSV, or as arrays with numpy.save";
  static constexpr auto kFormats = std::to_array<Format>({
      {"PK\x03\x04", "a zip archive, such as an Excel workbook or an .npz file",
       "unzip it, or save the sheet as CSV"},
      {"\xd0\xcf\x11\xe0", "an Excel workbook", "save the sheet as CSV"},
      {"PAR1\x15", "a Parquet file", kExport},
      {"\x89HDF", "an HDF5 file", kExport},
      {"SQLite format 3", "an SQLite database", kExport},
      {"\x80\x04\x95", "a Python pickle", kExport},
      {"\x80\x05\x95", "a Python pickle", kExport},
      {"BZh91AY&SY", "packed with bzip2", kUnpack},
      {"\xfd\x37zXZ", "packed with xz", kUnpack},
      {"\x28\xb5\x2f\xfd", "packed with zstd", kUnpack},
      {"{\"", "JSON", kExport},
      {"[{", "JSON", kExport},
      {"<!DOCTYPE", "a web page", "download the data file itself"},
      {"version https://git-lfs", "a Git LFS pointer", "fetch the data with `git lfs pull`"},
  });
  for (const Format& format : kFormats) {
    if (start.starts_with(format.magic)) {
      refuse_data(name, fmt::format("this is {}, which gpurun does not read", format.what),
                  format.remedy);
    }
  }
}

}  // namespace gpurun
