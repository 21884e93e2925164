// What a tuner and a worker say to each other: a line of greeting from the worker, then length-prefixed CBOR.
//
// A request holds everything needed to answer it. A worker only caches, so one can be restarted at any time, and any
// worker can take any request. Replies come in the order of the requests. An empty message is a sign of life.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "measure/failure.h"
#include "support/dtype.h"

namespace tilewright {

inline constexpr std::string_view kGreeting = "tilewright worker, protocol 1\n";

using Bytes = std::vector<std::byte>;

// An input whose elements are drawn uniformly from [low, high].
struct RandomInput {
  DType type = DType::kFloat32;
  std::int64_t elements = 0;
  double low = 0;
  double high = 0;
  std::uint64_t seed = 0;
};

// What all candidates of one workload share.
struct Setting {
  std::uint64_t id = 0;
  std::vector<RandomInput> inputs;
  DType output_type = DType::kFloat32;
  std::int64_t output_elements = 0;
  std::vector<std::int64_t> sizes;
  int threads = 1;
  // Weights up to this size leave the caches before each timed run. Larger ones do not fit in them anyway.
  std::int64_t flush_bytes = 0;
  // Where a task rounds or compares float results, the order of a sum may tip this share of the outputs.
  double outlier_share = 0;
};

struct PhaseEntry {
  std::uint64_t offset = 0;
  std::int64_t items = 0;
  std::int64_t scratch_bytes = 0;
};

struct Code {
  Bytes image;
  std::vector<PhaseEntry> phases;
};

// One of a kernel's buffers. The inputs come first, then the output.
struct Slot {
  std::int64_t packed_bytes = 0;
  std::int64_t temporary_bytes = 0;
  bool is_weight = false;  // A constant or packed buffer that `run` reads.
};

struct KernelImage {
  std::uint64_t id = 0;          // The kernel's fingerprint.
  std::uint64_t packing_id = 0;  // Equal for programs whose packed buffers are.
  std::vector<Slot> slots;
  Code prepare;
  Code run;
};

// Some elements of the output as the interpreter computes them.
struct Probes {
  std::vector<std::int64_t> offsets;
  Bytes values;
};

// What all candidates of one layer of an accelerator share. Their images are packed streams, and probes have addresses.
struct Emulation {
  std::vector<std::int64_t> hardware;  // Its words. Empty for a CPU.
  std::int64_t memory_bytes = 0;
  Bytes tables;  // What memory starts with. The rest is random.
  std::uint64_t seed = 0;
};

// The candidate's output must match the reference's. The reference is itself a candidate once, and then the probes
// judge it. Any two of the programs may be the same.
struct Request {
  Setting setting;
  KernelImage reference;
  KernelImage incumbent;
  KernelImage candidate;
  double tolerance = 0;  // As a share of the output's largest magnitude.
  Probes probes;
  Emulation emulation;
};

struct Timing {
  std::vector<std::int64_t> nanoseconds;  // The candidate's, fastest first.
  double to_incumbent = 1;                // Below 1 only if a second series of runs confirmed it.
  double to_reference = 0;                // Known for such a winner only.
};

struct Reply {
  std::optional<Failure> failure;
  Timing timing;
};

// With the length in front.
Bytes encode(const Request& request);
Bytes encode(const Reply& reply);
Bytes sign_of_life();

// These throw InputError for anything else.
Request decode_request(std::span<const std::byte> message);
Reply decode_reply(std::span<const std::byte> message);

// `read` fills its argument, or returns false at the end of the stream. So does this, with nothing.
std::optional<Bytes> read_message(const std::function<bool(std::span<std::byte>)>& read);

}  // namespace tilewright
