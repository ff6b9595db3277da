#include "common/protocol/launched_rank.h"

#include <charconv>
#include <cstdlib>
#include <cstring>

namespace gpurun {

int launched_rank(const char* variable) {
  int rank = 0;
  if (const char* text = std::getenv(variable)) {
    std::from_chars(text, text + std::strlen(text), rank);
  }
  return rank;
}

}  // namespace gpurun
