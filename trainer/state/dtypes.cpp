#include "trainer/state/dtypes.h"

#include <bit>
#include <cstdint>
#include <cstring>

#include "trainer/backend/arithmetic/bfloat16.h"

namespace gpurun {
namespace {

constexpr std::uint32_t kFloatExponent = 0x7F80'0000;

/// Without a branch, so that the loop vectorises, and without a subnormal float, which is slow.
float from_half(std::uint16_t half) {
  const std::uint32_t exponent = half & 0x7C00U;
  const std::uint32_t subnormal = exponent == 0 ? ~0U : 0U;
  const std::uint32_t special = exponent == 0x7C00U ? kFloatExponent : 0U;
  const std::uint32_t rebiased = ((half & 0x7FFFU) << 13U) + ((127U - 15U) << 23U);
  const auto small = std::bit_cast<std::uint32_t>(static_cast<float>(half & 0x3FF) * 0x1p-24F);
  return std::bit_cast<float>((small & subnormal) | (rebiased & ~subnormal) | special |
                              ((half & 0x8000U) << 16U));
}

template <typename Stored>
float from_number(Stored number) {
  return static_cast<float>(number);
}

template <typename Stored, float (*ToFloat)(Stored) = from_number<Stored>>
bool convert_all(const std::byte* bytes, std::span<float> values) {
  std::uint32_t not_finite = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    Stored stored;
    std::memcpy(&stored, bytes + i * sizeof stored, sizeof stored);
    values[i] = ToFloat(stored);
    const std::uint32_t exponent = std::bit_cast<std::uint32_t>(values[i]) & kFloatExponent;
    not_finite |= exponent == kFloatExponent ? 1U : 0U;
  }
  return not_finite == 0;
}

constexpr Dtype kDtypes[] = {
    {"F32", 4, false, convert_all<float>},
    {"F16", 2, false, convert_all<std::uint16_t, from_half>},
    {"BF16", 2, false, convert_all<std::uint16_t, math::from_bfloat16>},
    {"F64", 8, false, convert_all<double>},
    {"I64", 8, true, convert_all<std::int64_t>},
    {"I32", 4, true, convert_all<std::int32_t>},
    {"I16", 2, true, convert_all<std::int16_t>},
    {"I8", 1, true, convert_all<std::int8_t>},
    {"U8", 1, true, convert_all<std::uint8_t>},
    {"BOOL", 1, true, convert_all<std::uint8_t>},
};

}  // namespace

const Dtype* dtype_named(std::string_view name) {
  for (const Dtype& dtype : kDtypes) {
    if (dtype.name == name) return &dtype;
  }
  return nullptr;
}

}  // namespace gpurun
