#pragma once

#include <nccl.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

namespace gpurun::simulated {

/// One call, in every respect in which the ranks must agree.
struct Collective {
  enum class Kind { all_reduce, reduce_scatter, all_gather };
  Kind kind = Kind::all_reduce;
  std::size_t count = 0;  // Of all ranks' pieces together.
  ncclDataType_t type = ncclFloat32;
  bool replayed = false;      // It runs from a graph.
  std::uint64_t ordinal = 0;  // Among the communicator's calls outside capture; 0 if replayed.

  [[nodiscard]] const char* call() const {
    if (kind == Kind::all_reduce) return "ncclAllReduce";
    return kind == Kind::reduce_scatter ? "ncclReduceScatter" : "ncclAllGather";
  }
  bool operator==(const Collective&) const = default;
};

/// What a rank tells the others when it joins.
struct Member {
  int world_size = 0;
  std::size_t gpu = 0;        // A hash of its host and card.
  std::size_t host = 0;       // A hash of its host's name.
  std::uint32_t address = 0;  // The one that it would listen on; 0 for the loopback.
};

/// One rank's view of the memory that a communicator's processes share. On one host it has no name,
/// so it goes with its last process however that ends. Nothing here blocks.
///
/// Data moves in rounds: each rank posts a piece, and reads all pieces once all are there.
class Exchange {
 public:
  static constexpr int kMaxRanks = 64;
  static constexpr std::size_t kPieceBytes = 4 << 20;

  /// Makes the memory. It can be opened for as long as this process lives.
  static std::optional<ncclUniqueId> create();
  /// Null if the id leads nowhere.
  static std::unique_ptr<Exchange> open(const ncclUniqueId& id, int rank);

  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  /// False if the rank is taken.
  [[nodiscard]] bool join(const Member& member);
  /// Nothing until that rank has joined.
  [[nodiscard]] std::optional<Member> member(int rank) const;
  /// Whether a rank that joined has since closed its view or ended.
  [[nodiscard]] bool gone(int rank) const;
  /// Whether it ended without closing its view.
  [[nodiscard]] bool died(int rank) const;

  /// Begins the next round. Every rank must have posted in the one before.
  void post(const Collective& collective, const void* piece, std::size_t bytes);
  /// Whether that rank has posted in this rank's latest round; then the next two may be read.
  [[nodiscard]] bool posted(int rank) const;
  [[nodiscard]] const Collective& collective(int rank) const;
  [[nodiscard]] const void* piece(int rank) const;

 private:
  struct Shared;

  Exchange(int file, Shared* shared, int rank) : file_(file), shared_(shared), rank_(rank) {}
  [[nodiscard]] std::uint64_t round() const;

  int file_;
  Shared* shared_;
  int rank_;
  bool joined_ = false;
};

}  // namespace gpurun::simulated
