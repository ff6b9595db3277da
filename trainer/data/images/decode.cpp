#include "trainer/data/images/decode.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <atomic>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "trainer/core/descriptor.h"
#include "trainer/core/files.h"
#include "trainer/core/units.h"
#include "trainer/data/images/canvas.h"
#include "trainer/data/images/decoder.h"
#include "trainer/data/images/image_files.h"
#include "trainer/data/refuse.h"
#include "trainer/data/source/signatures.h"

namespace gpurun {
namespace {

/// A small file is read, since threads that map and unmap wait for each other. Any other is left
/// to `MappedFile`, which also says what is wrong with it.
class FileContent {
 public:
  explicit FileContent(const std::string& path) {
    constexpr off_t kSmall = 1 << 20;
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status {};
    if (file && ::fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_size <= kSmall) {
      read_.resize(status.st_size);
      if (::read(file.get(), read_.data(), read_.size()) == status.st_size) return;
      read_.clear();
    }
    mapped_ = MappedFile(path, Fault::invalid_data);
  }

  [[nodiscard]] std::string_view bytes() const { return read_.empty() ? mapped_.text() : read_; }

 private:
  std::string read_;
  MappedFile mapped_;
};

constexpr const char* kReplace = "replace the file with a sound copy, or remove it";

std::unique_ptr<Decoder> open_decoder(std::string_view bytes, const std::string& name) {
  const std::string_view format = image_format(bytes);
  if (format == "PNG") return open_png(bytes);
  if (format == "JPEG") return open_jpeg(bytes);
  if (format == "BMP") return open_bmp(bytes);
  if (!format.empty()) {
    refuse_data(name, fmt::format("this image is in {} format, which gpurun does not read", format),
                "convert it to PNG or JPEG, or remove it");
  }
  if (bytes.empty()) refuse_data(name, "the file is empty", kReplace);
  refuse_foreign_format(bytes, name);
  refuse_data(name, "this is not a PNG, JPEG or BMP image", "convert it to one, or remove it");
}

/// Calls `use` with the file's decoder, and names the file in whatever goes wrong.
template <typename Use>
void with_decoder(std::string_view bytes, const std::string& name, Use use) {
  try {
    const std::unique_ptr<Decoder> decoder = open_decoder(bytes, name);
    const ImageHeader header = decoder->header();
    if (std::max(header.width, header.height) > kLongestImageSide ||
        header.width * header.height > kMostPixels) {
      refuse_data(name,
                  fmt::format("the image is {} pixels wide and {} high; the limits are {} pixels "
                              "in all and {} along a side",
                              format_count(header.width), format_count(header.height),
                              format_count(kMostPixels), format_count(kLongestImageSide)),
                  "scale it down, or remove it");
    }
    use(*decoder);
  } catch (const DamagedImage& damage) {
    refuse_data(name,
                fmt::format("the {} image is damaged: {}", image_format(bytes), damage.what()),
                kReplace);
  } catch (const std::bad_alloc&) {
    refuse_data(name, "there is not enough memory to decode this image",
                "scale it down, or save it neither interlaced nor progressive");
  }
}

}  // namespace

InputShape measure_image(const std::string& path) {
  InputShape shape{.kind = InputKind::image};
  with_decoder(FileContent(path).bytes(), path, [&](const Decoder& decoder) {
    const ImageHeader header = decoder.header();
    shape.height = header.height;
    shape.width = header.width;
    shape.channels = header.colour ? 3 : 1;
    if (lies_on_its_side(header.orientation)) std::swap(shape.height, shape.width);
  });
  return shape;
}

void decode_image(std::string_view bytes, const std::string& name, const InputShape& shape,
                  std::span<std::byte> record) {
  ensure((shape.channels == 1 || shape.channels == 3) &&
             std::ssize(record) == shape.height * shape.width * shape.channels,
         "a record fits its image");
  with_decoder(bytes, name, [&](Decoder& decoder) { decoder.decode(shape, record); });
}

void decode_image(const std::string& path, const InputShape& shape, std::span<std::byte> record) {
  decode_image(FileContent(path).bytes(), path, shape, record);
}

std::vector<Diagnosis> decode_images(std::span<const std::string> paths, const InputShape& shape,
                                     std::span<std::byte> records, int threads,
                                     const std::function<void(std::int64_t)>& progressed) {
  const auto record_bytes = static_cast<std::size_t>(shape.height * shape.width * shape.channels);
  ensure(records.size() >= paths.size() * record_bytes, "there is a record for each image");
  std::atomic<std::size_t> next = 0;
  std::atomic<std::int64_t> finished = 0;
  std::mutex mutex;
  std::map<std::size_t, Diagnosis> failures;
  const auto decode_next = [&] {
    const std::size_t i = next++;
    if (i >= paths.size()) return false;
    try {
      decode_image(paths[i], shape, records.subspan(i * record_bytes, record_bytes));
    } catch (const Error& error) {
      const std::scoped_lock lock(mutex);
      failures.emplace(i, error.diagnoses().front());
    }
    ++finished;
    return true;
  };

  std::vector<std::jthread> helpers;
  for (std::int64_t count = 1; count < std::min<std::int64_t>(threads, std::ssize(paths));
       ++count) {
    try {
      helpers.emplace_back([&](const std::stop_token& stop) {
        while (!stop.stop_requested() && decode_next()) {
        }
      });
    } catch (const std::system_error&) {
      break;  // A limit on processes costs speed, not the result.
    }
  }
  while (decode_next()) {
    if (progressed) progressed(finished);
  }
  helpers.clear();

  std::vector<Diagnosis> problems;
  problems.reserve(failures.size());
  for (auto& failure : failures) problems.push_back(std::move(failure.second));
  return problems;
}

}  // namespace gpurun
