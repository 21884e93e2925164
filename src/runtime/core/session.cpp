#include "runtime/core/session.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>
#include <memory>

#include "runtime/core/spare_blocks.h"
#include "runtime/os/cpu_features.h"
#include "runtime/os/machine.h"
#include "runtime/os/system.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

constexpr int kMostThreads = 1024;
constexpr std::span<std::byte> kNothing;

// Which of the model's inputs or outputs the caller's entry at `position` means.
std::size_t find_port(std::span<const bytecode::Port> ports, const char* name, std::size_t position, const char* kind) {
  // Callers mostly keep to the model's order.
  if (position < ports.size() && (name == nullptr || ports[position].name == name)) return position;
  if (name == nullptr) refuse(position + 1, " ", kind, "s were given, but the model has ", ports.size());
  const auto found = std::ranges::find(ports, std::string_view(name), &bytecode::Port::name);
  if (found != ports.end()) return static_cast<std::size_t>(found - ports.begin());
  std::string names;
  for (const bytecode::Port& port : ports) names += message(names.empty() ? "'" : ", '", port.name, "'");
  refuse("the model has no ", kind, " '", name, "'; it has ", names.empty() ? "none" : names);
}

std::string type_name(std::int32_t type) {
  const bool is_known = type >= 0 && type < std::ssize(kTypeFacts) && kTypeFacts[type].bytes > 0;
  return is_known ? std::string(kTypeFacts[type].name) : message("of the unknown type ", type, " ");
}

bool is_aligned(const void* data, DType type) { return reinterpret_cast<std::uintptr_t>(data) % bytes_of(type) == 0; }

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  const std::less<> before;
  return !a.empty() && !b.empty() && before(a.data(), b.data() + b.size()) && before(b.data(), a.data() + a.size());
}

// Checks everything but the extents, which the bytecode checks.
TensorView checked_input(const tilewright_input& input, const bytecode::Port& port, DType type) {
  if (input.rank < 0 || (input.rank > 0 && input.shape == nullptr)) refuse("input '", port.name, "' has no shape");
  const std::span dims(input.shape, static_cast<std::size_t>(input.rank));
  if (input.type != static_cast<std::int32_t>(type) || dims.size() != port.shape.size()) {
    refuse("input '", port.name, "' is ", type_name(input.type), dims, ", but the model expects ",
           bytecode::type_text(port, type));
  }
  try {
    if (checked_bytes(type, dims) > 0 && input.data == nullptr) refuse("its data is NULL");
    if (!is_aligned(input.data, type)) refuse("its data is not aligned to ", bytes_of(type), " bytes");
  } catch (const RunError& error) {
    refuse("input '", port.name, "': ", error.what());
  }
  return {type, dims, static_cast<std::byte*>(const_cast<void*>(input.data))};
}

// Global, because results may outlive their session.
constinit SpareBlocks spare_blocks;

// Sets everything but the elements. An allocation holds the shape, and then room for them unless the caller has some.
void shape_output(tilewright_output& output, const bytecode::Port& port, const TensorView& tensor, std::int64_t bytes) {
  if (output.data != nullptr && output.capacity < static_cast<std::size_t>(bytes)) {
    refuse("output '", port.name, "' is ", name_of(tensor.type), tensor.dims, " and needs ", bytes,
           " bytes, but its buffer has ", output.capacity);
  }
  output.type = static_cast<std::int32_t>(tensor.type);
  output.rank = static_cast<std::int32_t>(tensor.dims.size());
  output.bytes = static_cast<std::size_t>(bytes);
  output.shape = port.shape.data();
  if (output.data != nullptr && std::ranges::equal(port.shape, tensor.dims)) return;

  const std::size_t shape_bytes = std::max<std::size_t>(tensor.dims.size(), 1) * sizeof(std::int64_t);
  std::size_t room = output.data == nullptr ? output.bytes + kCacheLineBytes : 0;
  output.allocation = spare_blocks.take(shape_bytes + room);
  if (output.allocation == nullptr) {
    throw RunError(message("cannot allocate ", bytes, " bytes for output '", port.name, "'"), RunFailure::kOutOfMemory);
  }
  std::ranges::copy(tensor.dims, static_cast<std::int64_t*>(output.allocation));
  output.shape = static_cast<std::int64_t*>(output.allocation);
  if (output.data != nullptr) return;
  output.data = static_cast<std::byte*>(output.allocation) + shape_bytes;
  std::align(kCacheLineBytes, output.bytes, output.data, room);
  output.capacity = 0;  // Tells `release_output` that the library owns the data.
}

void write_strings(tilewright_output& output, const bytecode::Port& port, const TensorView& tensor,
                   const StringTable& strings) {
  const auto handles = tensor.elements<StringHandle>();
  const std::size_t element_bytes = handles.size() * sizeof(tilewright_string);
  std::size_t bytes = element_bytes;
  for (const StringHandle handle : handles) bytes += strings.text(handle).size() + 1;
  shape_output(output, port, tensor, static_cast<std::int64_t>(bytes));
  output.bytes = element_bytes;
  auto* element = static_cast<tilewright_string*>(output.data);
  char* characters = static_cast<char*>(output.data) + element_bytes;
  for (const StringHandle handle : handles) {
    const std::string& text = strings.text(handle);
    *element++ = {characters, text.size()};
    characters = std::copy_n(text.c_str(), text.size() + 1, characters);
  }
}

}  // namespace

// The state of one call, kept for the next.
class Session::Call : public OutputPlaces {
 public:
  Call(const LinkedModel& model, int threads)
      : program_(model.program),
        executor_(model, threads),
        given_(program_.inputs.size()),
        handles_(program_.inputs.size()),
        caches_(program_.outputs.size()) {
    requests_.reserve(program_.outputs.size());
    for (const bytecode::Instruction& instruction : program_.body) {
      if (const auto* cache = std::get_if<bytecode::ContinueCache>(&instruction)) caches_[cache->present] = cache;
    }
  }

  bool try_borrow() { return !is_borrowed_.exchange(true); }

  void run(std::span<const tilewright_input> inputs, std::span<tilewright_output> outputs, const RunOptions& options) {
    requests_.clear();
    host_ = options.host;
    try {
      take_inputs(inputs);
      take_requests(outputs);
      if (host_.parallel_for == nullptr || host_.threads == 1) {
        execute(options.profile);
      } else {
        executor_.pool().borrow(host_, [&] { execute(options.profile); });
      }
      for (Request& request : requests_) deliver(request);
    } catch (...) {
      for (const Request& request : requests_) release_output(*request.output);
      finish();
      throw;
    }
    finish();
  }

  std::byte* place(std::size_t port, const TensorView& shape) override {
    const auto request = std::ranges::find(requests_, port, &Request::port);
    if (request == requests_.end() || shape.type == DType::kString) return nullptr;
    ask_host_for_buffer(*request, shape);
    if (is_in_place(*request)) check_room(*request, shape);
    claim_memory(*request, shape);
    return static_cast<std::byte*>(request->output->data);
  }

 private:
  struct Request {
    std::size_t port = 0;
    tilewright_output* output = nullptr;
    std::span<const std::byte> memory;  // Once it has its shape.
    bool is_placed = false;
  };

  bool is_in_place(const Request& request) const {
    const bytecode::ContinueCache* cache = caches_[request.port];
    const std::span<std::byte> past = cache != nullptr ? given_[cache->past].value_or(kNothing) : kNothing;
    return !past.empty() && past.data() == request.output->data;
  }

  void check_room(const Request& request, const TensorView& present) const {
    const bytecode::ContinueCache& cache = *caches_[request.port];
    const std::size_t room = cache.appends ? request.output->capacity : given_[cache.past]->size();
    if (present.bytes().size() <= room) return;
    const std::int64_t needed = present.dims[cache.axis];
    refuse("the cache '", program_.inputs[cache.past].name, "' is too short: this step needs ", needed,
           " positions, and it has room for ", room / (present.bytes().size() / needed));
  }

  void ask_host_for_buffer(const Request& request, const TensorView& tensor) const {
    tilewright_output& output = *request.output;
    if (host_.allocate == nullptr || output.data != nullptr) return;
    output.data = host_.allocate(host_.context, static_cast<std::size_t>(&request - requests_.data()),
                                 static_cast<std::int32_t>(tensor.dims.size()), tensor.dims.data());
    if (output.data == nullptr) return;
    output.capacity = tensor.bytes().size();
    check_buffer(request);
  }

  void claim_memory(Request& request, const TensorView& tensor) {
    const bytecode::Port& port = program_.outputs[request.port];
    shape_output(*request.output, port, tensor, std::ssize(tensor.bytes()));
    const std::span memory(static_cast<const std::byte*>(request.output->data), request.output->bytes);
    for (const Request& other : requests_) {
      if (overlap(memory, other.memory))
        refuse("the buffer of output '", port.name, "' overlaps that of '", program_.outputs[other.port].name, "'");
    }
    request.memory = memory;
    request.is_placed = true;
  }

  DType type_of(const bytecode::Port& port) const { return program_.values[port.value].type; }

  void take_inputs(std::span<const tilewright_input> inputs) {
    std::ranges::fill(given_, std::nullopt);
    for (std::size_t position = 0; position < inputs.size(); ++position) {
      const std::size_t input = find_port(program_.inputs, inputs[position].name, position, "input");
      const bytecode::Port& port = program_.inputs[input];
      if (given_[input]) refuse("input '", port.name, "' was given twice");
      TensorView tensor = checked_input(inputs[position], port, type_of(port));
      if (tensor.type == DType::kString) tensor.data = intern(input, tensor);
      given_[input] = tensor.bytes();
      executor_.set_input(input, tensor);
    }
    for (std::size_t input = 0; input < given_.size(); ++input) {
      const bytecode::Port& port = program_.inputs[input];
      if (given_[input]) continue;
      if (port.default_value == bytecode::kNoValue) {
        refuse("input '", port.name, "' is missing; the model expects ", bytecode::type_text(port, type_of(port)));
      }
      executor_.set_default_input(input);
    }
  }

  std::byte* intern(std::size_t input, const TensorView& tensor) {
    std::vector<StringHandle>& handles = handles_[input];
    handles.clear();
    for (const auto& [data, size] : tensor.elements<tilewright_string>()) {
      if (data == nullptr && size > 0) refuse("input '", program_.inputs[input].name, "' has a string that is NULL");
      handles.push_back(executor_.strings().intern({data, size}));
    }
    return reinterpret_cast<std::byte*>(handles.data());
  }

  void take_requests(std::span<tilewright_output> outputs) {
    for (tilewright_output& output : outputs) {
      const std::size_t port = find_port(program_.outputs, output.name, requests_.size(), "output");
      const std::string& name = program_.outputs[port].name;
      if (output.allocation != nullptr) refuse("output '", name, "' still holds an earlier result; release it first");
      const Request request{port, &output};
      if (output.data != nullptr) check_buffer(request);
      requests_.push_back(request);
    }
  }

  void check_buffer(const Request& request) const {
    const tilewright_output& output = *request.output;
    const std::string& name = program_.outputs[request.port].name;
    const DType type = type_of(program_.outputs[request.port]);
    if (type == DType::kString) refuse("output '", name, "' holds strings, so its data has to be left NULL");
    if (!is_aligned(output.data, type)) {
      refuse("the buffer of output '", name, "' is not aligned to ", bytes_of(type), " bytes");
    }
    const std::span buffer(static_cast<const std::byte*>(output.data), output.capacity);
    for (std::size_t input = 0; input < given_.size(); ++input) {
      if (!overlap(buffer, given_[input].value_or(kNothing))) continue;
      const bool is_its_past = caches_[request.port] != nullptr && caches_[request.port]->past == input;
      if (is_its_past && is_in_place(request)) continue;
      refuse("the buffer of output '", name, "' overlaps input '", program_.inputs[input].name, "'",
             is_its_past ? "; to update that cache in place, the two have to start at one address" : "");
    }
  }

  void execute(const tilewright_profile* profile) {
    if (profile == nullptr) {
      executor_.run(*this, std::nullopt);
      return;
    }
    std::fill_n(profile->seconds, program_.steps.size(), 0.0);
    std::fill_n(profile->calls, program_.steps.size(), 0);
    executor_.run(*this, StepTimes{profile->seconds, profile->calls});
    if (profile->sizes == nullptr) return;
    std::ranges::transform(program_.symbols, profile->sizes,
                           [&](const auto& named) { return executor_.size(named.second); });
  }

  void deliver(Request& request) {
    if (request.is_placed) return;
    const TensorView tensor = executor_.output(request.port);
    if (tensor.type == DType::kString) {
      write_strings(*request.output, program_.outputs[request.port], tensor, executor_.strings());
    } else {
      ask_host_for_buffer(request, tensor);
      claim_memory(request, tensor);
      std::ranges::copy(tensor.bytes(), static_cast<std::byte*>(request.output->data));
    }
  }

  void finish() {
    executor_.end_run();
    is_borrowed_ = false;
  }

  const bytecode::Program& program_;
  Executor executor_;
  std::atomic<bool> is_borrowed_ = false;
  std::vector<std::optional<std::span<std::byte>>> given_;  // This and `handles_` are indexed by input.
  std::vector<std::vector<StringHandle>> handles_;
  std::vector<const bytecode::ContinueCache*> caches_;  // By output. Null for one that continues no input.
  std::vector<Request> requests_;
  tilewright_host host_{};
};

Session::Session(LinkedModel model, UnpackedWeights& unpacked, int threads,
                 const std::optional<tilewright_driver>& driver)
    : model_(std::move(model)), device_{driver} {
  model_.device = &device_;
  std::string missing;
  for (const std::string& feature : model_.program.about.cpu_features) {
    if (!cpu_has(feature)) missing += (missing.empty() ? "" : ", ") + feature;
  }
  if (!missing.empty()) {
    throw RunError("the library uses instructions that this CPU lacks (" + missing +
                       "); build it again for a target that describes this machine",
                   RunFailure::kUnsupportedCpu);
  }
  default_threads_ = std::min(model_.program.about.threads, available_threads());
  if (const std::vector<int> big = big_cores(); !big.empty())
    default_threads_ = std::min<int>(default_threads_, std::ssize(big));
  threads = threads_for(threads);
  model_.unpacked = unpacked_.emplace(unpacked, model_, threads).data();
  calls_.push_back(std::make_unique<Call>(model_, threads));
}

Session::~Session() = default;

void Session::run(std::span<const tilewright_input> inputs, std::span<tilewright_output> outputs, RunOptions options) {
  options.host.threads = threads_for(options.host.threads);
  borrow_call().run(inputs, outputs, options);
}

int Session::threads_for(int wanted) const {
  if (wanted < 0 || wanted > kMostThreads) refuse("threads is ", wanted, ", but has to be from 0 to ", kMostThreads);
  return wanted == 0 ? default_threads_ : wanted;
}

Session::Call& Session::borrow_call() {
  const std::scoped_lock lock(mutex_);
  for (std::size_t k = 0;; ++k) {
    if (k == calls_.size()) calls_.push_back(std::make_unique<Call>(model_, 1));
    if (calls_[k]->try_borrow()) return *calls_[k];
  }
}

void release_output(tilewright_output& output) {
  if (output.allocation != nullptr && output.capacity == 0) output.data = nullptr;
  spare_blocks.give_back(output.allocation);
  output = {output.name, output.data, output.capacity};
}

}  // namespace tilewright
