#include "tests/conformance/trial.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace gpurun::conformance {
namespace {

// A signalling NaN: reading it spoils a result, and even adding zero to it changes its bits.
constexpr std::uint32_t kCanary = 0x7FA5A5A5;
constexpr Count kCanaryBytes = 4096;

template <typename T>
void store(const Values& values, std::byte* bytes) {
  const std::vector<T> typed(values.begin(), values.end());
  std::memcpy(bytes, typed.data(), typed.size() * sizeof(T));
}

template <typename T>
Values load(const std::byte* bytes, Count count) {
  std::vector<T> typed(count);
  std::memcpy(typed.data(), bytes, typed.size() * sizeof(T));
  return {typed.begin(), typed.end()};
}

void store_bf16(const Values& values, std::byte* bytes) {
  Values halves = rounded_to_bf16(values);
  for (double& value : halves)
    value = std::bit_cast<std::uint32_t>(static_cast<float>(value)) >> 16U;
  store<std::uint16_t>(halves, bytes);
}

Values load_bf16(const std::byte* bytes, Count count) {
  Values values = load<std::uint16_t>(bytes, count);
  for (double& value : values)
    value = std::bit_cast<float>(static_cast<std::uint32_t>(value) << 16U);
  return values;
}

}  // namespace

Trial::Trial(const BackendFactory& factory, std::unique_ptr<Communicator> group)
    : group_(std::move(group)), backend_(factory.make(*group_)) {
  add_canaries(kCanaryBytes);
}

TensorId Trial::input(const Values& values, DType dtype) {
  const TensorId id = state(values, dtype);
  if (id) writable_.back() = false;
  return id;
}

TensorId Trial::state(const Values& values, DType dtype) {
  if (values.empty()) return {};
  const TensorId id = output(count_of(values), dtype);
  replace(id, values);
  return id;
}

void Trial::replace(TensorId id, const Values& values) {
  ASSERT_EQ(count_of(values), program_[id].count);
  const DType dtype = program_[id].dtype;
  std::byte* bytes = &before_[program_[id].offset];
  if (dtype == DType::f32) store<float>(values, bytes);
  if (dtype == DType::i32) store<std::int32_t>(values, bytes);
  if (dtype == DType::f64) store<double>(values, bytes);
  if (dtype == DType::bf16) store_bf16(values, bytes);
}

TensorId Trial::output(Count count, DType dtype) {
  const Tensor tensor{.dtype = dtype, .count = count, .offset = std::ssize(before_)};
  before_.resize(tensor.offset + tensor.bytes(), std::byte{0xFF});
  add_canaries(round_up(tensor.bytes(), kAlignment) - tensor.bytes() + kCanaryBytes);
  writable_.push_back(true);
  return program_.add(tensor);
}

TensorId Trial::output_onto(const Values& held, Count count) {
  return held.empty() ? output(count) : state(held);
}

TensorId Trial::part_of(TensorId whole, Count first, Count count) {
  const Tensor tensor = program_[whole];
  writable_.push_back(false);  // The whole says whether it may change.
  return program_.add({tensor.dtype, count, tensor.offset + first * bytes_of(tensor.dtype)});
}

void Trial::run(std::vector<Operation> operations, const Batch& batch) {
  program_.operations = std::move(operations);
  backend_->allocate(std::ssize(before_));
  // Records that only `run_again` brings are not announced, so a GPU streams them.
  if (batch.records != nullptr) backend_->expect(*batch.records);
  executable_ = backend_->compile(program_);
  // A back end that keeps anything from run to run, such as packed weights, keeps the wrong thing.
  after_ = execute(decoy(), batch);
  run_again(batch);
  EXPECT_TRUE(execute(before_, batch) == after_) << "a second run gave other bytes";
}

void Trial::run_again(const Batch& batch) {
  after_ = execute(before_, batch);
  expect_no_stray_writes();
}

Values Trial::operator[](TensorId id) const {
  if (!id) return {};
  const Tensor& tensor = program_[id];
  const std::byte* bytes = &after_.at(tensor.offset);
  if (tensor.dtype == DType::f32) return load<float>(bytes, tensor.count);
  if (tensor.dtype == DType::i32) return load<std::int32_t>(bytes, tensor.count);
  if (tensor.dtype == DType::bf16) return load_bf16(bytes, tensor.count);
  return load<double>(bytes, tensor.count);
}

void Trial::add_canaries(Count bytes) {
  const Count first = std::ssize(before_);
  before_.resize(first + bytes);
  for (Count at = round_up(first, 4); at < first + bytes; at += 4)
    std::memcpy(&before_[at], &kCanary, 4);
}

Trial::Image Trial::execute(const Image& start, const Batch& batch) {
  Image end(start.size());
  backend_->write(0, start);
  executable_->run(batch);
  backend_->read(0, end);
  return end;
}

Trial::Image Trial::decoy() const {
  Image image = before_;
  for (const Tensor& tensor : program_.tensors) {
    if (tensor.dtype == DType::f32) store<float>(Values(tensor.count, 3), &image[tensor.offset]);
    if (tensor.dtype == DType::bf16) store_bf16(Values(tensor.count, 3), &image[tensor.offset]);
  }
  return image;
}

void Trial::expect_no_stray_writes() const {
  Image allowed = before_;
  for (std::size_t i = 0; i < writable_.size(); ++i) {
    const Tensor& tensor = program_.tensors[i];
    if (writable_[i]) std::memcpy(&allowed[tensor.offset], &after_[tensor.offset], tensor.bytes());
  }
  if (allowed == after_) return;
  const Count at = std::ranges::mismatch(allowed, after_).in1 - allowed.begin();
  std::size_t nearest = 0;
  while (nearest + 1 < writable_.size() && program_.tensors[nearest + 1].offset <= at) ++nearest;
  const Tensor& tensor = program_.tensors.at(nearest);
  ADD_FAILURE() << "a stray write at byte " << at - tensor.offset << " of tensor " << nearest
                << ", which has " << tensor.bytes() << " bytes";
}

}  // namespace gpurun::conformance
