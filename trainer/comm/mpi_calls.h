#pragma once

#define OMPI_SKIP_MPICXX
#include <fmt/core.h>
#include <mpi.h>

#include <array>

#include "common/core/error.h"

namespace gpurun {

inline void check_mpi(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error({.fault = Fault::peer_lost,
               .cause = fmt::format("{} failed: {}", call, text.data()),
               .remedy = "see the other ranks' logs for the first failure"});
}

}  // namespace gpurun
