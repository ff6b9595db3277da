// It is compiled for each library and CUDA major.
namespace gpurun::simulated {

[[gnu::visibility("hidden")]] int cuda_major() { return GPURUN_CUDA_MAJOR; }

}  // namespace gpurun::simulated
