#include "trainer/program/passes.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <vector>

#include "common/core/random.h"
#include "trainer/program/buckets.h"
#include "trainer/program/operands.h"

namespace gpurun {
namespace {

/// Operations of one or two inputs, some of which may work in place, on earlier results.
Program random_program(std::uint64_t seed) {
  Random random(seed, RandomStream::shuffle);
  Program program;
  std::vector<TensorId> made;
  const auto earlier = [&] { return made[random.below(static_cast<std::uint32_t>(made.size()))]; };
  for (int i = 0; i < 40; ++i) {
    const std::uint32_t kind = made.empty() ? 0 : random.below(3);
    const TensorId x = kind == 0 ? TensorId{} : earlier();
    const TensorId y = program.add({.count = kind == 1 ? program[x].count : 1 + random.below(900)});
    if (kind == 0) program.operations.emplace_back(op::Zero{y});
    if (kind == 1) program.operations.emplace_back(op::Activate{.x = x, .y = y});
    if (kind == 2) program.operations.emplace_back(op::Matmul{.a = x, .b = earlier(), .c = y});
    made.push_back(y);
  }
  program.result = earlier();
  return program;
}

TEST(Placement, NoTensorIsOverwrittenBeforeItsLastRead) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    Program program = random_program(seed);
    const std::int64_t end = place_tensors(program, 1024);
    std::map<std::int64_t, int> owner;  // By aligned block.
    const auto intact = [&](TensorId id) {
      for (auto at = program[id].offset; at < program[id].offset + program[id].bytes();
           at += kAlignment) {
        if (owner[at] != id.index) return false;
      }
      return true;
    };
    for (const Operation& operation : program.operations) {
      const Operands operands = operands_of(operation);
      for (const TensorId id : operands.reads) ASSERT_TRUE(intact(id)) << seed;
      const Tensor& written = program[operands.writes.front()];
      ASSERT_EQ(written.offset % kAlignment, 0);
      ASSERT_TRUE(written.offset >= 1024 && written.offset + written.bytes() <= end);
      for (auto at = written.offset; at < written.offset + written.bytes(); at += kAlignment) {
        owner[at] = operands.writes.front().index;
      }
      if (!operands.in_place.empty()) continue;
      for (const TensorId id : operands.reads) ASSERT_TRUE(intact(id)) << seed;
    }
    EXPECT_TRUE(intact(program.result)) << seed;
  }
}

TEST(Placement, AChainNeedsTwoBuffersAndAnInPlaceChainOne) {
  for (const bool in_place : {false, true}) {
    Program program;
    TensorId x = program.add({.count = 64});
    program.operations.emplace_back(op::Zero{x});
    for (int i = 0; i < 9; ++i) {
      const TensorId y = program.add({.count = 64});
      program.operations.push_back(in_place ? Operation(op::Activate{.x = x, .y = y})
                                            : Operation(op::Transpose{.x = x, .y = y}));
      x = y;
    }
    EXPECT_EQ(place_tensors(program, 0), in_place ? 256 : 512);
  }
}

TEST(Fusion, KeepsAnActivationWhoseInputIsReadAgain) {
  for (const bool read_again : {false, true}) {
    Program program;
    const TensorId c = program.add({.count = 1});
    const TensorId y = program.add({.count = 1});
    program.operations = {op::Matmul{.c = c},
                          op::Activate{.activation = Activation::relu, .x = c, .y = y}};
    program.result = read_again ? c : y;
    fuse(program);
    EXPECT_EQ(program.operations.size(), read_again ? 2U : 1U);
    EXPECT_EQ(std::get<op::Matmul>(program.operations[0]).relu, !read_again);
  }
}

TEST(Buckets, CoverTheRangeOnceAndStartOnlyWhenComplete) {
  // The step's totals, then four gradients of 1 KiB, written last first.
  Program program;
  program.operations.emplace_back(op::Zero{program.add({.count = 3, .offset = 0})});
  for (std::int64_t i = 3; i >= 0; --i) {
    program.operations.emplace_back(
        op::Zero{program.add({.count = 256, .offset = 256 + i * 1024})});
  }
  program.operations.emplace_back(op::Vote{TensorId{0}});
  reduce_in_buckets(program, 0, 256 + 4096, {.first = 2048, .most = 2048});

  ASSERT_EQ(program.operations.size(), 9U);
  const auto& early = std::get<op::AllReduce>(program.operations[3]);
  EXPECT_TRUE(early.deferred);
  EXPECT_EQ(program[early.data].offset, 256 + 2048);
  EXPECT_EQ(program[early.data].bytes(), 2048);
  const auto& late = std::get<op::AllReduce>(program.operations[7]);
  EXPECT_FALSE(late.deferred);
  EXPECT_EQ(program[late.data].offset, 0);
  EXPECT_EQ(program[late.data].bytes(), 256 + 2048);
  EXPECT_TRUE(std::holds_alternative<op::AwaitReductions>(program.operations[8]));
}

TEST(Buckets, GrowForNcclAndAreOneThroughTheHost) {
  const auto mebibytes_with = [](BucketSizes sizes) {
    constexpr std::int64_t kMiB = 1 << 20;
    Program program;
    for (std::int64_t i = 79; i >= 0; --i)
      program.operations.emplace_back(
          op::Zero{program.add({.count = kMiB / 4, .offset = i * kMiB})});
    reduce_in_buckets(program, 0, 80 * kMiB, sizes);
    std::vector<std::int64_t> buckets;
    for (const Operation& operation : program.operations) {
      if (const auto* sum = std::get_if<op::AllReduce>(&operation))
        buckets.push_back(program[sum->data].bytes() / kMiB);
    }
    return buckets;
  };
  EXPECT_EQ(mebibytes_with(kNcclBuckets), (std::vector<std::int64_t>{1, 4, 16, 25, 25, 9}));
  EXPECT_EQ(mebibytes_with(kOneBucket), std::vector<std::int64_t>{80});
}

}  // namespace
}  // namespace gpurun
