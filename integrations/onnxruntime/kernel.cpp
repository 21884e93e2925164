#include "integrations/onnxruntime/kernel.h"

#include <algorithm>
#include <deque>
#include <ranges>
#include <span>

namespace tilewright::provider {
namespace {

// A tensor of strings, in the C API's form.
class Strings {
 public:
  explicit Strings(const Ort::ConstValue& tensor) : characters_(tensor.GetStringTensorDataLength(), '\0') {
    std::vector<std::size_t> starts(tensor.GetTensorTypeAndShapeInfo().GetElementCount());
    tensor.GetStringTensorContent(characters_.data(), characters_.size(), starts.data(), starts.size());
    starts.push_back(characters_.size());
    for (const auto& [start, end] : std::views::pairwise(starts))
      elements_.push_back({&characters_[start], end - start});
  }
  Strings(const Strings&) = delete;
  Strings& operator=(const Strings&) = delete;

  const void* data() const { return elements_.data(); }

 private:
  std::string characters_;
  std::vector<tilewright_string> elements_;
};

// One run's side of tilewright_host. The library is C, so a failure waits here until it has returned.
struct Host {
  static void parallel_for(void* self, std::size_t count, void (*job)(void*, std::size_t), void* argument) {
    Host& host = *static_cast<Host*>(self);
    host.remember(guarded([&] { host.context.ParallelFor(job, count, 0, argument); }));
  }

  static void* allocate(void* self, std::size_t position, std::int32_t rank, const std::int64_t* shape) {
    Host& host = *static_cast<Host*>(self);
    void* data = nullptr;
    host.remember(guarded([&] { data = host.context.GetOutput(position, shape, rank).GetTensorMutableRawData(); }));
    return data;
  }

  void remember(OrtStatus* status) {
    if (status != nullptr) failure = Ort::Status(status);
  }

  Ort::KernelContext context;
  Ort::Status failure;
};

void write_strings(const tilewright_output& output, Ort::UnownedValue tensor) {
  const std::span elements(static_cast<const tilewright_string*>(output.data),
                           output.bytes / sizeof(tilewright_string));
  for (const auto& [i, text] : std::views::enumerate(elements))
    std::copy_n(text.data, text.size, tensor.GetResizedStringTensorElementBuffer(i, text.size));
}

// Frees what the library allocates for them, however a run ends.
struct Outputs {
  ~Outputs() { library.release(all); }

  const LoadedLibrary& library;
  std::vector<tilewright_output> all;
};

}  // namespace

Kernel::Kernel(const File& library, const std::string& path, const Ort::ConstNode& node, int threads)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
      library_(library, path, 1),
      outputs_(names_of(node.GetOutputs())),
      threads_(threads) {
  const std::span ports(library_.info().inputs, library_.info().input_count);
  for (const auto& [position, name] : std::views::enumerate(names_of(node.GetInputs()))) {
    if (std::ranges::contains(ports, name, &tilewright_tensor_info::name)) inputs_.emplace_back(position, name);
  }
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return guarded([&] { static_cast<const Kernel*>(self)->compute(context); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

void Kernel::compute(OrtKernelContext* context) const {
  Host host{Ort::KernelContext(context)};
  std::vector<tilewright_input> inputs;
  std::deque<Strings> strings;
  for (const auto& [position, name] : inputs_) {
    const Ort::ConstValue tensor = host.context.GetInput(position);
    ONNXTensorElementDataType type{};
    Ort::detail::Shape shape{};
    tensor.GetTensorElementTypeAndShapeDataReference(type, shape);
    const bool has_strings = type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;
    inputs.push_back({name.c_str(), type, static_cast<std::int32_t>(shape.shape_len), shape.shape,
                      has_strings ? strings.emplace_back(tensor).data() : tensor.GetTensorRawData()});
  }
  Outputs outputs{library_};
  for (const std::string& name : outputs_) outputs.all.push_back({.name = name.c_str()});

  library_.run_on(inputs, outputs.all, {&host, Host::parallel_for, threads_, Host::allocate});
  require(host.failure);
  for (const auto& [position, output] : std::views::enumerate(outputs.all)) {
    if (output.type == TILEWRIGHT_STRING)
      write_strings(output, host.context.GetOutput(position, output.shape, output.rank));
  }
}

}  // namespace tilewright::provider
