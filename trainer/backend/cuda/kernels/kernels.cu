// All of the project's kernels, as one module. device_prelude.h describes their dialect.
#include "trainer/backend/cuda/kernels/elementwise.cuh"
#include "trainer/backend/cuda/kernels/loss.cuh"
#include "trainer/backend/cuda/kernels/movement.cuh"
#include "trainer/backend/cuda/kernels/normalization.cuh"
#include "trainer/backend/cuda/kernels/pool.cuh"
#include "trainer/backend/cuda/kernels/products.cuh"
#include "trainer/backend/cuda/kernels/sums.cuh"
