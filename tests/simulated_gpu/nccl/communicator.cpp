// NCCL's calls.
#include <ifaddrs.h>
#include <netinet/in.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>

#include "tests/simulated_gpu/libraries/library.h"
#include "tests/simulated_gpu/nccl/all_reduce.h"

using namespace gpurun::simulated;

namespace {

constexpr std::size_t kCommunicatorBytes = 16 << 20;
// The real library waits for ever. This is far beyond any caller's own deadline.
constexpr std::chrono::minutes kJoinDeadline{30};
constexpr std::chrono::seconds kDrainDeadline{1};

/// What an ncclComm_t holds.
struct Communicator {
  const Card* card = nullptr;
  std::shared_ptr<Ring> ring;
  bool blocking = true;
  std::uint64_t calls = 0;
  // The work of each collective holds one of these, so their counts tell what is still alive.
  std::shared_ptr<int> in_streams = std::make_shared<int>();
  std::shared_ptr<int> in_graphs = std::make_shared<int>();

  // Guards what follows, since any thread may ask for the state.
  std::unique_ptr<std::mutex> mutex = std::make_unique<std::mutex>();
  ncclResult_t state = ncclSuccess;
  std::function<ncclResult_t()> unfinished;  // The rest of a call that gave ncclInProgress.
};

std::mutex error_mutex;
std::string last_error;

ncclResult_t fail(ncclResult_t result, const std::string& text) {
  const std::scoped_lock lock(error_mutex);
  last_error = text;
  return result;
}

ncclResult_t misuse(ncclResult_t result, const char* call, const std::string& rule) {
  return fail(refuse(result, call, rule), rule);
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::size_t hash_of_host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return std::hash<std::string>()(name.data());
}

/// Of the first interface that NCCL_SOCKET_IFNAME starts, or after "=" names. Without the variable
/// the real library may take a container's bridge, so this one takes whatever comes first.
std::uint32_t socket_address() {
  const std::string wanted = variable("NCCL_SOCKET_IFNAME");
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return 0;
  std::uint32_t address = 0;
  for (const ifaddrs* one = list; one != nullptr && address == 0; one = one->ifa_next) {
    const std::string name = one->ifa_name;
    if (one->ifa_addr != nullptr && one->ifa_addr->sa_family == AF_INET && name != "lo" &&
        (wanted == "=" + name || name.starts_with(wanted))) {
      address = reinterpret_cast<const sockaddr_in*>(one->ifa_addr)->sin_addr.s_addr;
    }
  }
  freeifaddrs(list);
  return address;
}

/// ncclInProgress until all ranks have joined.
ncclResult_t meet(const Ring& ring) {
  for (int rank = 0; rank < ring.size; ++rank) {
    const auto member = ring.exchange->member(rank);
    if (!member) return ncclInProgress;
    if (member->world_size != ring.size) {
      return misuse(ncclInvalidUsage, "ncclCommInitRank", "the ranks disagree about their number");
    }
    for (int other = 0; other < rank; ++other) {
      const Member peer = ring.exchange->member(other).value_or(Member{});
      if (peer.host != member->host &&
          (peer.address == member->address || peer.address == 0 || member->address == 0)) {
        return fail(ncclSystemError, "socketStartConnect: Connection refused (simulated)");
      }
      if (peer.gpu != member->gpu) continue;
      return fail(ncclInvalidUsage, "Duplicate GPU detected : rank " + std::to_string(other) +
                                        " and rank " + std::to_string(rank) +
                                        " both on one CUDA device (simulated)");
    }
  }
  if (ring.size > 1 && has_fault("nccl-shm-fails") && variable("NCCL_SHM_DISABLE") != "1") {
    return fail(ncclSystemError,
                "Error while creating shared memory segment in /dev/shm (simulated)");
  }
  return ncclSuccess;
}

/// ncclRemoteError once a rank has died, or has left while this one waits for it.
ncclResult_t watch(const Ring& ring) {
  for (int rank = 0; rank < ring.size; ++rank) {
    if (ring.exchange->died(rank) || (ring.exchange->gone(rank) && !ring.exchange->posted(rank))) {
      return fail(ncclRemoteError, "Connection closed by remote peer, rank " +
                                       std::to_string(rank) + " (simulated)");
    }
  }
  return ncclSuccess;
}

ncclResult_t wait_for_ranks(const Ring& ring) {
  const auto deadline = std::chrono::steady_clock::now() + kJoinDeadline;
  while (std::chrono::steady_clock::now() < deadline) {
    if (const ncclResult_t result = meet(ring); result != ncclInProgress) return result;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return fail(ncclSystemError, "Not all ranks joined (simulated)");
}

/// Whether this thread's last collective on the card was of another communicator, which is alive.
bool alternates(const std::shared_ptr<Communicator>& communicator) {
  thread_local std::weak_ptr<Communicator> latest;
  const auto before = std::exchange(latest, communicator).lock();
  return before && before != communicator && before->card == communicator->card;
}

/// The rule that a call's arguments break, if any.
std::string misplacement(const Collective& collective, const Ring& ring, ncclRedOp_t operation,
                         const void* source, const void* target) {
  const ncclDataType_t type = collective.type;
  if (operation != ncclSum ||
      (type != ncclFloat32 && type != ncclFloat64 && type != ncclBfloat16)) {
    return "only sums of float32, float64 and bfloat16 are simulated";
  }
  const std::size_t bytes = bytes_of(collective);
  if (bytes == 0) return "";
  const std::size_t piece = bytes / ring.size;
  const std::size_t sent = collective.kind == Collective::Kind::all_gather ? piece : bytes;
  const std::size_t got = collective.kind == Collective::Kind::reduce_scatter ? piece : bytes;
  if (!is_device_memory(source, sent) || !is_device_memory(target, got)) {
    return "a buffer of " + std::to_string(bytes) +
           " bytes is not within an allocation of the card";
  }
  const auto from = reinterpret_cast<std::uintptr_t>(source);
  const auto to = reinterpret_cast<std::uintptr_t>(target);
  if ((from | to) % (bytes / collective.count) != 0) return "a buffer is not aligned to its type";
  // In place, the smaller buffer is the rank's own piece of the larger.
  const std::size_t own = piece * ring.rank;
  const bool in_place = from + (got < sent ? own : 0) == to + (sent < got ? own : 0);
  if (!in_place && from < to + got && to < from + sent)
    return "the buffers overlap without being the same";
  return "";
}

/// The count of `collective` is the one that the caller has given.
ncclResult_t queue(Collective collective, const void* source, void* target, ncclRedOp_t operation,
                   ncclComm_t handle, cudaStream_t stream) {
  const char* call = collective.call();
  const auto communicator = Handles<Communicator>::find(handle);
  if (!communicator) return misuse(ncclInvalidArgument, call, "the communicator is not a live one");
  const std::scoped_lock lock(*communicator->mutex);
  if (communicator->state == ncclInProgress)
    return misuse(ncclInvalidArgument, call, "a call is still in progress");
  if (communicator->state != ncclSuccess) return communicator->state;
  if (!current_card() || current_card()->index != communicator->card->index) {
    return misuse(ncclInvalidUsage, call, "the context of the communicator's card is not current");
  }
  collective.replayed = is_capturing(stream);
  if (collective.kind != Collective::Kind::all_reduce) collective.count *= communicator->ring->size;
  if (const std::string rule =
          misplacement(collective, *communicator->ring, operation, source, target);
      !rule.empty()) {
    return misuse(ncclInvalidArgument, call, rule);
  }
  if (collective.count == 0) return ncclSuccess;
  if (alternates(communicator) && variable("NCCL_LAUNCH_ORDER_IMPLICIT") != "1") {
    return misuse(
        ncclInvalidUsage, call,
        "two communicators on one card may deadlock without NCCL_LAUNCH_ORDER_IMPLICIT=1");
  }
  if (!collective.replayed) collective.ordinal = ++communicator->calls;

  const Work work = [sum = AllReduce(communicator->ring, collective, source, target),
                     alive = collective.replayed
                                 ? communicator->in_graphs
                                 : communicator->in_streams]() mutable { return sum(); };
  const auto launch = [work, stream, call, caller = std::this_thread::get_id()] {
    if (std::this_thread::get_id() != caller) return ncclInProgress;  // Only it has the context.
    const CUresult result = enqueue(stream, call, work, Awaited::by_peers);
    if (result == CUDA_SUCCESS) return ncclSuccess;
    return fail(ncclUnhandledCudaError, "Cuda failure " + std::to_string(result) + " (simulated)");
  };
  if (communicator->blocking) return launch();
  // Nothing is on the stream until the caller has asked for the state.
  communicator->unfinished = launch;
  return communicator->state = ncclInProgress;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ncclResult_t ncclGetVersion(int* version) {
  if (!version) return ncclInvalidArgument;
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess:
      return "no error";
    case ncclUnhandledCudaError:
      return "unhandled cuda error";
    case ncclSystemError:
      return "unhandled system error";
    case ncclInternalError:
      return "internal error";
    case ncclInvalidArgument:
      return "invalid argument";
    case ncclInvalidUsage:
      return "invalid usage";
    case ncclRemoteError:
      return "remote process exited or there was a network error";
    case ncclInProgress:
      return "NCCL operation in progress";
    default:
      return "unknown result code";
  }
}

const char* ncclGetLastError(ncclComm_t) {
  thread_local std::string copy;
  const std::scoped_lock lock(error_mutex);
  copy = last_error;
  return copy.c_str();
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  if (!id) return misuse(ncclInvalidArgument, __func__, "the result's address is null");
  const auto made = Exchange::create();
  if (!made) return fail(ncclSystemError, "Could not make shared memory (simulated)");
  *id = *made;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* handle, int size, ncclUniqueId id, int rank) {
  if (!handle || rank < 0 || rank >= size || size > Exchange::kMaxRanks) {
    return misuse(ncclInvalidArgument, __func__,
                  "the result's address is null, or there is no such rank");
  }
  *handle = nullptr;
  const Card* card = current_card();
  // The real library would quietly take the first card.
  if (!card) return misuse(ncclUnhandledCudaError, __func__, "no context is current");
  if (has_fault("nccl-fails"))
    return fail(ncclSystemError, "Bootstrap : no socket interface found (simulated)");
  if (!driver_suffices() || !has_code_for(*card)) {
    return fail(ncclUnhandledCudaError,
                "Cuda failure: the driver or the card is too old (simulated)");
  }
  const auto ring = std::make_shared<Ring>(
      Ring{.exchange = Exchange::open(id, rank),
           .rank = rank,
           .size = size,
           .hangs = size > 1 && has_fault("nccl-p2p-hangs") && variable("NCCL_P2P_DISABLE") != "1",
           .wrong = card->wrong || has_fault("nccl-wrong")});
  if (!ring->exchange)
    return fail(ncclSystemError, "Could not reach the process that made the id (simulated)");
  // NCCL tells GPUs apart by their buses, which the MIG instances of a card share.
  const std::string gpu =
      host().session + "/" + variable("NCCL_HOSTID") + "/" + std::to_string(card->pci_bus);
  if (!ring->exchange->join(
          {size, std::hash<std::string>()(gpu), hash_of_host_name(), socket_address()})) {
    return misuse(ncclInvalidUsage, __func__,
                  "rank " + std::to_string(rank) + " has already joined with this id");
  }
  Communicator communicator{
      .card = card, .ring = ring, .blocking = variable("NCCL_COMM_BLOCKING") != "0"};
  if (!communicator.blocking) {
    communicator.state = ncclInProgress;
    communicator.unfinished = [ring] { return meet(*ring); };
  } else if (const ncclResult_t result = wait_for_ranks(*ring); result != ncclSuccess) {
    return result;
  }
  if (charge(kCommunicatorBytes) != CUDA_SUCCESS)
    return fail(ncclUnhandledCudaError, "Cuda failure 2 'out of memory' (simulated)");
  const ncclResult_t result = communicator.state;
  Handles<Communicator>::add(std::move(communicator), handle);
  return result;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t handle, ncclResult_t* state) {
  const auto communicator = Handles<Communicator>::find(handle);
  if (!communicator || !state)
    return misuse(ncclInvalidArgument, __func__, "the communicator is not a live one");
  const std::scoped_lock lock(*communicator->mutex);
  if (communicator->state == ncclInProgress) {
    communicator->state = communicator->unfinished();
    if (communicator->state != ncclInProgress) communicator->unfinished = nullptr;
  } else if (communicator->state == ncclSuccess) {
    communicator->state = watch(*communicator->ring);
  }
  *state = communicator->state;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t handle) {
  if (!handle) return ncclSuccess;
  const auto communicator = Handles<Communicator>::find(handle);
  if (!communicator)
    return misuse(ncclInvalidArgument, __func__, "the communicator is not a live one");
  {
    const std::scoped_lock lock(*communicator->mutex);
    if (communicator->state == ncclInProgress)
      return misuse(ncclInvalidArgument, __func__, "a call is still in progress");
  }
  // The real library waits for its collectives and its graphs, for ever if they do not end.
  const auto deadline = std::chrono::steady_clock::now() + kDrainDeadline;
  while (communicator->in_streams.use_count() + communicator->in_graphs.use_count() > 2 &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  const Ring& ring = *communicator->ring;
  if (communicator->in_streams.use_count() > 1 && (ring.hangs || watch(ring) != ncclSuccess)) {
    return misuse(ncclInvalidUsage, __func__, "it would wait for a collective that cannot end");
  }
  if (communicator->in_graphs.use_count() > 1) {
    return misuse(ncclInvalidUsage, __func__, "a graph that holds its collectives is still alive");
  }
  Handles<Communicator>::remove(handle);
  refund(*communicator->card, kCommunicatorBytes);
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* source, void* target, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t handle, cudaStream_t stream) {
  return queue({Collective::Kind::all_reduce, count, type}, source, target, operation, handle,
               stream);
}

ncclResult_t ncclReduceScatter(const void* source, void* target, std::size_t count,
                               ncclDataType_t type, ncclRedOp_t operation, ncclComm_t handle,
                               cudaStream_t stream) {
  return queue({Collective::Kind::reduce_scatter, count, type}, source, target, operation, handle,
               stream);
}

ncclResult_t ncclAllGather(const void* source, void* target, std::size_t count, ncclDataType_t type,
                           ncclComm_t handle, cudaStream_t stream) {
  return queue({Collective::Kind::all_gather, count, type}, source, target, ncclSum, handle,
               stream);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
