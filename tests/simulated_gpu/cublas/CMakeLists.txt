# The arithmetic is the same for both CUDA majors, and cuDNN's stand-in shares part of it.
add_library(simulated_operand OBJECT operand.cpp)
target_compile_options(simulated_operand PRIVATE -O3 -fno-semantic-interposition)
add_library(simulated_matmul OBJECT matmul.cpp descriptors.cpp execution.cpp)

foreach(major 12 13)
  gpurun_simulated_library(simulated_cublas_${major} ${major} cublas cublasLt ${major} build.cpp)
  target_compile_definitions(simulated_cublas_${major} PRIVATE GPURUN_CUDA_MAJOR=${major})
  target_link_libraries(simulated_cublas_${major} PRIVATE simulated_matmul simulated_operand)
endforeach()
