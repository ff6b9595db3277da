#include <cudnn_graph.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "tests/simulated_gpu/libraries/library_test.h"

namespace gpurun::simulated {
namespace {

using Descriptor = cudnnBackendDescriptor_t;
using Numbers = std::vector<std::int64_t>;
enum Role { x, w, y };

Descriptor make(cudnnBackendDescriptorType_t type) {
  Descriptor made = nullptr;
  EXPECT_EQ(cudnnBackendCreateDescriptor(type, &made), 0);
  return made;
}

template <typename T>
void set(Descriptor on, int name, cudnnBackendAttributeType_t type, const std::vector<T>& values) {
  EXPECT_EQ(cudnnBackendSetAttribute(on, static_cast<cudnnBackendAttributeName_t>(name), type,
                                     values.size(), static_cast<const void*>(values.data())),
            0)
      << name;
}
void set(Descriptor on, int name, const Numbers& values) {
  set(on, name, CUDNN_TYPE_INT64, values);
}
void set(Descriptor on, int name, Descriptor part) {
  set(on, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{part});
}

template <typename T>
std::vector<T> get(Descriptor from, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, std::vector<T> room) {
  std::int64_t count = 0;
  EXPECT_EQ(cudnnBackendGetAttribute(from, name, type, room.size(), &count,
                                     static_cast<void*>(room.data())),
            0);
  room.resize(count);
  return room;
}

/// A plan, and what its engine is noted for.
struct Plan {
  Descriptor descriptor;
  bool tensor_cores, varies;
  std::int64_t workspace;
};

/// One pass over seeded values. Padding is 1 before and 0 after the rows, and the reverse for
/// columns.
struct Problem {
  const Gpu& gpu;
  Role result;
  bool channels_last = true;
  std::int64_t stride = 1;
  std::array<Numbers, 3> sizes = {
      Numbers{2, 8, 7, 6}, {4, 8, 3, 2}, {2, 4, 5 / stride + 1, 5 / stride + 1}};
  std::array<Floats, 3> values = {random(x), random(w), random(y)};
  std::vector<void*> pointers = {gpu.upload(values[x]), gpu.upload(values[w]),
                                 gpu.upload(values[y])};
  Numbers ids = {10, 11, 12};
  cudnnHandle_t handle = nullptr;

  Floats random(Role role) const {
    std::minstd_rand generator(role + 1);
    Floats all(sizes[role][0] * strides(role)[0]);
    for (float& value : all) value = std::uniform_real_distribution<float>(-1, 1)(generator);
    return all;
  }

  Numbers strides(Role role) const {
    const Numbers& n = sizes[role];
    if (channels_last) return {n[1] * n[2] * n[3], 1, n[1] * n[3], n[1]};
    return {n[1] * n[2] * n[3], n[2] * n[3], n[3], 1};
  }

  /// Not finalised. It computes 2 * pass + 1/2 * result.
  Descriptor operation() const {
    Descriptor window = make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    set(window, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Numbers{2});
    set(window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
        std::vector{CUDNN_DATA_FLOAT});
    set(window, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
        std::vector{CUDNN_CROSS_CORRELATION});
    set(window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, Numbers{1, 0});
    set(window, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, Numbers{0, 1});
    set(window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, Numbers{stride, stride});
    set(window, CUDNN_ATTR_CONVOLUTION_DILATIONS, Numbers{1, 1});
    EXPECT_EQ(cudnnBackendFinalize(window), 0);
    // Each pass numbers its attributes alpha, beta, window, w, x, y.
    const int first = result == y   ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA
                      : result == x ? CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA
                                    : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA;
    Descriptor made =
        make(result == y   ? CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR
             : result == x ? CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR
                           : CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR);
    set(made, first, CUDNN_TYPE_FLOAT, Floats{2});
    set(made, first + 1, CUDNN_TYPE_DOUBLE, std::vector{0.5});
    set(made, first + 2, window);
    for (const Role role : {x, w, y}) {
      Descriptor tensor = make(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
      set(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{CUDNN_DATA_FLOAT});
      set(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, sizes[role]);
      set(tensor, CUDNN_ATTR_TENSOR_STRIDES, strides(role));
      set(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, Numbers{ids[role]});
      set(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Numbers{16});
      EXPECT_EQ(cudnnBackendFinalize(tensor), 0);
      set(made, first + std::array{4, 3, 5}[role], tensor);
    }
    return made;
  }

  std::vector<Plan> plans() {
    EXPECT_EQ(cudnnCreate(&handle), 0);
    EXPECT_EQ(cudnnSetStream(handle, gpu.stream), 0);
    Descriptor pass = operation();
    EXPECT_EQ(cudnnBackendFinalize(pass), 0);
    Descriptor graph = make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    set(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, pass);
    set(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, std::vector{handle});
    EXPECT_EQ(cudnnBackendFinalize(graph), 0);
    std::vector<Plan> all;
    for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      Descriptor heuristic = make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
      set(heuristic, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
      set(heuristic, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, std::vector{mode});
      EXPECT_EQ(cudnnBackendFinalize(heuristic), 0);
      auto room = get<Descriptor>(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                  CUDNN_TYPE_BACKEND_DESCRIPTOR, {});
      if (room.empty()) continue;
      for (Descriptor& slot : room) slot = make(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
      for (Descriptor found :
           get(heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, room)) {
        add_plan(found, all);
      }
    }
    return all;
  }

  void add_plan(Descriptor configuration, std::vector<Plan>& all) const {
    Descriptor plan = make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    set(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    set(plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, std::vector{handle});
    if (cudnnBackendFinalize(plan) != 0) return;
    Descriptor engine = make(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR,
        std::vector{engine});
    const auto notes = get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                           std::vector<int>(CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
    all.push_back(
        {plan, std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0,
         std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) > 0,
         get(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, Numbers(1))[0]});
  }

  int execute(const Plan& plan, void* workspace) const {
    Descriptor pack = make(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    set(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids);
    set(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers);
    set(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, std::vector{workspace});
    EXPECT_EQ(cudnnBackendFinalize(pack), 0);
    const int status = cudnnBackendExecute(handle, plan.descriptor, pack);
    EXPECT_EQ(cudnnBackendDestroyDescriptor(pack), 0);
    return status;
  }

  /// Through a graph, whose variant pack is gone by the time that it runs.
  Floats run(const Plan& plan) {
    float* const target = gpu.upload(values[result]);
    pointers[result] = target;
    void* const workspace = Gpu::allocate(plan.workspace / 4 + 1);
    EXPECT_EQ(
        cuGraphLaunch(gpu.capture([&] { EXPECT_EQ(execute(plan, workspace), 0); }), gpu.stream), 0);
    return gpu.download(target, values[result].size());
  }

  /// From the definition: each pass is a derivative of the sum of x * w * y over all that meet.
  std::vector<double> expected() const {
    std::vector<double> sums(values[result].begin(), values[result].end());
    for (double& sum : sums) sum /= 2;
    const std::array steps = {strides(x), strides(w), strides(y)};
    const auto index = [&](Role role, std::size_t at, int axis) -> std::int64_t {
      return at / steps[role][axis] % sizes[role][axis];
    };
    for (std::size_t j = 0; j < values[w].size(); ++j) {
      for (std::size_t k = 0; k < values[y].size(); ++k) {
        const std::int64_t row = index(y, k, 2) * stride + index(w, j, 2) - 1;
        const std::int64_t column = index(y, k, 3) * stride + index(w, j, 3);
        if (index(w, j, 0) != index(y, k, 1) || row < 0 || column >= sizes[x][3]) continue;
        const std::size_t i = index(y, k, 0) * steps[x][0] + index(w, j, 1) * steps[x][1] +
                              row * steps[x][2] + column * steps[x][3];
        const std::array at = {i, j, k};
        sums[at[result]] +=
            2.0 * values[x][i] * values[w][j] * values[y][k] / values[result][at[result]];
      }
    }
    return sums;
  }
};

/// Runs every plan twice, and counts those on tensor cores and those that vary.
void check_plans(Problem problem, int& rounded, int& varying) {
  const std::vector<double> expected = problem.expected();
  const std::vector<Plan> plans = problem.plans();
  EXPECT_FALSE(plans.empty());
  for (const Plan& plan : plans) {
    const Floats found = problem.run(plan);
    double error = 0;
    for (std::size_t i = 0; i < found.size(); ++i)
      error += std::abs(found[i] - expected[i]) / found.size();
    EXPECT_LT(error, plan.tensor_cores ? 1e-2 : 1e-5);
    EXPECT_EQ(error > 1e-5, plan.tensor_cores);
    EXPECT_EQ(problem.run(plan) != found, plan.varies);
    rounded += plan.tensor_cores ? 1 : 0;
    varying += plan.varies ? 1 : 0;
  }
}

TEST(Cudnn, EveryPlanComputesItsPassAsItsNotesSay) {
  on_gpu(0, "", [](const Gpu& gpu) {
    int rounded = 0;
    int varying = 0;
    for (const Role result : {x, w, y}) {
      check_plans({gpu, result, true, 1}, rounded, varying);
      check_plans({gpu, result, false, 2}, rounded, varying);
    }
    EXPECT_GT(rounded, 0);
    EXPECT_GT(varying, 0);
  });
}

TEST(Cudnn, RefusesWhatBreaksARule) {
  on_gpu(0, "", [](const Gpu& gpu) {
    Problem sound{gpu, y};
    const Plan plan = std::ranges::max(sound.plans(), {}, &Plan::workspace);
    ASSERT_GT(plan.workspace, 1024);
    float* const workspace = gpu.upload(Floats(plan.workspace));
    const std::pair<const char*, void (*)(Problem&)> cases[] = {
        {"ids are not those", [](Problem& p) { p.ids[w] = 7; }},
        {"tensor 10 is not aligned to 16",
         [](Problem& p) { p.pointers[x] = Gpu::allocate(1024) + 1; }},
        {"tensor 11 (768 bytes) is not within",
         [](Problem& p) { p.pointers[w] = p.values[w].data(); }},
        {"tensor 10 overlaps the result", [](Problem& p) { p.pointers[y] = p.pointers[x]; }}};
    for (const auto& [words, spoil] : cases) {
      Problem problem = sound;
      spoil(problem);
      expect_broken_rule(words, [&] { return problem.execute(plan, workspace); });
    }
    expect_broken_rule("the workspace (", [&] { return sound.execute(plan, Gpu::allocate(1)); });
    expect_broken_rule("the workspace is not aligned",
                       [&] { return sound.execute(plan, workspace + 1); });
    expect_broken_rule("needs a handle", [] {
      return cudnnBackendFinalize(make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR));
    });
    EXPECT_EQ(sound.execute(plan, workspace), 0);
    EXPECT_TRUE(std::isnan(gpu.download(workspace, 1)[0]));

    // The real library's own verdict, in its own words.
    ++sound.sizes[y][2];
    const cudnnStatus_t status = cudnnBackendFinalize(sound.operation());
    EXPECT_TRUE(std::string(cudnnGetErrorString(status)).starts_with("CUDNN_STATUS_BAD_PARAM"));
    std::array<char, 256> check{};
    cudnnGetLastErrorString(check.data(), check.size());
    EXPECT_NE(check[0], 0);
  });
}

TEST(Cudnn, FailsAsItsCardAndFaultsSay) {
  on_gpu(0, "cudnn-no-plan", [](const Gpu& gpu) {
    EXPECT_TRUE((Problem{gpu, y}.plans().empty()));
  });
  in_processes(1, "cudnn-aborts", [](int) { EXPECT_DEATH(cudnnGetVersion(), "libcudnn_graph"); });
  on_gpu(gtx1070, "", [](const Gpu& gpu) {
    Problem problem{gpu, y};
    const Plan plan = problem.plans().at(0);
    EXPECT_EQ(problem.execute(plan, Gpu::allocate(plan.workspace + 1)),
              CUDNN_STATUS_EXECUTION_FAILED_CUDART);
  });
}

}  // namespace
}  // namespace gpurun::simulated
