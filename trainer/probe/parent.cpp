#include "trainer/probe/parent.h"

#include <unistd.h>

#include <cstdlib>

namespace gpurun::probe {

Frame Parent::hear() {
  while (heard_.empty()) pause(std::chrono::seconds(1));
  Frame frame = std::move(heard_.front());
  heard_.pop_front();
  return frame;
}

void Parent::pause(std::chrono::milliseconds time) {
  if (channel_.ended()) ::_exit(EXIT_SUCCESS);
  std::vector<pollfd> watched;
  channel_.watch(watched);
  wait_for(watched, time);
  for (Frame& frame : channel_.exchange()) heard_.push_back(std::move(frame));
}

void Parent::give_up(Refused refused) {
  tell(std::move(refused));
  ::_exit(EXIT_FAILURE);
}

}  // namespace gpurun::probe
