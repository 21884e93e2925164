// What a tuner and a worker say to each other: a line of greeting from the worker, then length-prefixed MessagePack.
// The first message is the worker's Hello, and after that each Order has one Reply. An empty message is a heartbeat.
//
// A request holds everything needed to answer it, so a worker can be restarted at any time, and any worker can take any
// request. Only a model has to be sent ahead of the calls to it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "measure/worker/accelerator/emulation.h"
#include "measure/worker/model_call.h"
#include "measure/worker/peaks.h"
#include "runtime/os/machine.h"
#include "support/failure.h"

namespace tilewright {

inline constexpr std::string_view kGreeting = "tilewright worker\n";

// Among a worker's arguments, this comes before the path of a driver.
inline constexpr std::string_view kDriverArgument = "--driver";
// The name of the support file that is the worker as a dynamic program. A static one cannot load a driver.
inline constexpr std::string_view kDynamicWorker = "dynamic-worker";

// A tuner and its workers must agree on this.
std::string worker_version();

using Bytes = std::vector<std::byte>;

struct Hello {
  std::string version = worker_version();
  Machine machine;
  std::string boot;          // Tells whether two workers share a machine: Linux's boot id, or `windows_identity`.
  std::vector<int> cores;    // Its affinity mask.
  int little_cores = 0;      // How many it leaves idle.
  std::string device;        // The name that its driver gives. Empty if it has none.
  std::string driver_error;  // Why it could not load the driver that it was given.
};

// What a Windows worker says for its boot id. WSL and Wine share the machine's name, so a tuner there can work it out.
std::string windows_identity(std::string host_name);

// An input whose elements are drawn uniformly from [low, high], unless they are given.
struct RandomInput {
  DType type = DType::kFloat32;
  std::int64_t elements = 0;
  double low = 0;
  double high = 0;
  std::uint64_t seed = 0;
  std::optional<Array> given;  // For values that decide how much work a kernel does, as a decision tree's do.
};

// What all candidates of one workload share.
struct Setting {
  std::uint64_t id = 0;
  std::vector<RandomInput> inputs;
  DType output_type = DType::kFloat32;
  std::int64_t output_elements = 0;
  std::vector<std::int64_t> sizes;
  int threads = 1;
  // Weights up to this size are flushed from the caches before each timed run. Larger ones do not fit in them anyway.
  std::int64_t flush_bytes = 0;
  // The share of outputs that may differ. If a task rounds or compares floats, the order of a sum can flip a result.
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
  bool is_fresh = false;   // An input that a model's previous kernel would have left in the cores' own caches.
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

// The candidate's output must match the reference's. The reference is sent as a candidate once, and is then checked
// against the probes. The incumbent is the fastest kernel so far. Any two of the three may be the same.
struct Request {
  Setting setting;
  KernelImage reference;
  KernelImage incumbent;
  KernelImage candidate;
  double tolerance = 0;  // As a share of the output's largest magnitude.
  Probes probes;
  Emulation emulation;
  double timeout = 0;  // The seconds that one run may take.
};

// A library's code and bytecode. Its weights follow in pieces, so that a small board never holds them twice.
struct ModelStart {
  std::uint64_t model = 0;
  Bytes bytecode;
  Bytes code;
  std::vector<std::uint64_t> entries;
  std::int64_t weight_bytes = 0;
  int threads = 0;
};

struct ModelWeights {
  std::uint64_t model = 0;
  std::int64_t offset = 0;
  Bytes bytes;
};

struct ModelCall {
  std::uint64_t model = 0;
  std::optional<NamedArrays> inputs;  // Absent if they are those of the call before.
  CallKind kind;
};

struct ModelEnd {
  std::uint64_t model = 0;
};

struct PeaksOrder {
  CpuTarget target;
  std::set<std::string> factors;
};

using Order = std::variant<Request, ModelStart, ModelWeights, ModelCall, ModelEnd, PeaksOrder>;

struct Timing {
  std::vector<std::int64_t> nanoseconds;  // The candidate's, fastest first.
  double to_incumbent = 1;                // Below 1 only if a second series of runs confirmed it.
  double to_reference = 0;                // Measured only if `to_incumbent` is below 1.
};

struct Reply {
  std::optional<Failure> failure;  // A worker that reports one has to be restarted.
  Timing timing;
  CallResult call;
  std::string refusal;  // Why a model would not take its inputs.
  Peaks peaks;
};

// With the length in front, and a line break behind. They throw InputError for a message that is too long.
Bytes encode(const Hello& hello);
Bytes encode(const Order& order);
Bytes encode(const Reply& reply);
Bytes heartbeat();

// These throw InputError for anything else. Of another version's Hello, only the version is read.
Hello decode_hello(std::span<const std::byte> message);
Order decode_order(std::span<const std::byte> message);
Reply decode_reply(std::span<const std::byte> message);

// `read` fills its argument, or returns false at the end of the stream. This then returns nothing.
std::optional<Bytes> read_message(const std::function<bool(std::span<std::byte>)>& read);

}  // namespace tilewright
