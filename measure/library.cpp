#include "measure/library.h"

#include <elf.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <ranges>
#include <span>

#include "graph/workload.h"
#include "link/dll/dll.h"
#include "link/dll/model_sections.h"
#include "link/model_object.h"
#include "link/step_sizes.h"
#include "measure/loaded_library.h"
#include "measure/remote_model.h"
#include "runtime/core/description.h"
#include "runtime/core/variants.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

std::vector<Port> ports_of(std::span<const tilewright_tensor_info> tensors) {
  std::vector<Port> ports;
  for (const tilewright_tensor_info& tensor : tensors) {
    Shape shape;
    for (int axis = 0; axis < tensor.rank; ++axis) {
      const std::string name = *tensor.dim_names[axis] != '\0' ? tensor.dim_names[axis] : "?";
      shape.push_back(tensor.shape[axis] >= 0 ? tensor.shape[axis] : size_symbol(name));
    }
    ports.push_back({tensor.name, {static_cast<DType>(tensor.type), shape}, tensor.is_optional != 0});
  }
  return ports;
}

CpuTarget built_for(const tilewright_model_info& info, const std::string& path) {
  const Target target = parse_target(info.target, path);
  if (const CpuTarget* cpu = cpu_of(target)) return *cpu;
  throw InputError({path, "the library's target is damaged", "build it again"});
}

LibraryInfo info_of(const tilewright_model_info& raw) {
  LibraryInfo info{.name = raw.name,
                   .model_hash = raw.model_hash,
                   .target = built_for(raw, raw.name),
                   .tool_version = raw.tool_version,
                   .inputs = ports_of({raw.inputs, raw.input_count}),
                   .outputs = ports_of({raw.outputs, raw.output_count})};
  for (const auto& [key, value] : std::span(raw.metadata, raw.metadata_count)) info.metadata[key] = value;
  return info;
}

struct InProcess : LoadedLibrary {
  using LoadedLibrary::LoadedLibrary;

  CallResult call(const NamedArrays& inputs, const CallKind& kind) const {
    return call_model({&info(), std::bind_front(&InProcess::run, this), std::bind_front(&InProcess::release, this)},
                      inputs, kind);
  }
};

// The one that the workers take. Without those, any variant describes the model.
VariantChoice variant_in(const ModelSections& sections, const std::shared_ptr<Runner>& workers) {
  std::vector<bytecode::Variant> variants = bytecode::decode_variants(sections.bytecode.data());
  if (!variants.empty())
    return workers ? choose_variant(std::move(variants), workers->hello().machine) : VariantChoice{variants.front()};
  // The Program of a stored library may end before its Unpacking, and zeros read as an empty one.
  std::string program(reinterpret_cast<const char*>(sections.bytecode.data()), sections.bytecode.size());
  program.resize(program.size() + sizeof(bytecode::Unpacking));
  return {{.program = std::move(program)}};
}

bool is_dll(const File& file) { return file.read(kWindowsMagic.size()) == kWindowsMagic; }

class Elsewhere {
 public:
  Elsewhere(const File& file, std::string path, int threads, const std::shared_ptr<Runner>& workers)
      : path_(std::move(path)), is_dll_(is_dll(file)) {
    const MappedFile mapped = map_file(file.proc_path());
    const std::optional<ModelSections> sections =
        (is_dll_ ? find_dll_sections : find_model_sections)({mapped.data.get(), mapped.size});
    if (!sections && is_dll_)
      throw InputError({path_, "this is not a whole DLL that Tilewright built", "copy or build it again"});
    if (!sections) throw InputError({path_, "the library has lost its table of sections", "build it again"});
    const auto [variant, objection] = variant_in(*sections, workers);
    const bytecode::Program program = bytecode::program_of(variant);
    description_ = std::make_unique<ModelDescription>(program);
    if (!workers) return;
    if (!worker_version().starts_with(concat(info().tool_version, ","))) {
      throw InputError(
          {path_, concat("a worker cannot run a library of version ", info().tool_version), "build it again"});
    }
    if (!objection.empty()) throw InputError({path_, "on the worker, " + objection});
    CpuTarget needed = built_for(info(), path_);
    needed.features = program.about.cpu_features;
    const auto missing = features_missing_on(workers->hello().machine, needed);
    if (!missing.empty()) {
      throw InputError(
          {path_, concat("the worker's CPU lacks ", join(missing, ", ")),
           say("build it for the target that ", Term::kDescribeTarget, " describes with ", Term::kWorker)});
    }
    const auto encoded = std::as_bytes(std::span(variant.program));
    ModelStart start{.bytecode = {encoded.begin(), encoded.end()},
                     .code = {sections->code.begin(), sections->code.end()},
                     .entries = std::vector<std::uint64_t>(sections->entries.size() / sizeof(std::uint64_t)),
                     .threads = threads};
    const std::span entries = std::as_writable_bytes(std::span(start.entries));
    std::ranges::copy(sections->entries.first(entries.size()), entries.begin());
    start.entries.erase(start.entries.begin(), start.entries.begin() + variant.first_phase);
    remote_.emplace(workers, std::move(start), sections->weights, mapped.data);
  }

  const tilewright_model_info& info() const { return description_->info(); }

  CallResult call(const NamedArrays& inputs, const CallKind& kind) const {
    if (remote_) return remote_->call(inputs, kind);
    throw InputError(
        {path_,
         concat("the library is for ", is_dll_ ? "Windows" : built_for(info(), path_).cpu, ", and cannot run here"),
         say("name such a machine with ", Term::kWorker)});
  }

 private:
  std::string path_;
  bool is_dll_;
  std::unique_ptr<ModelDescription> description_;
  std::optional<RemoteModel> remote_;
};

void use_sizes_that_ran(StepTime& step, std::size_t number, const SizeValues& sizes) {
  if (!sizes.contains(step_size_name(number, "bytes"))) return;
  step.operations = static_cast<double>(sizes.at(step_size_name(number, "operations")));
  step.bytes = static_cast<double>(sizes.at(step_size_name(number, "bytes")));
  Dims dims;
  for (SizeValues::const_iterator extent;
       (extent = sizes.find(step_size_name(number, std::to_string(dims.size())))) != sizes.end();)
    dims.push_back(extent->second);
  step.label = step.label.substr(0, step.label.rfind(' ') + 1) + dims_text(dims);
}

bool is_native(const File& file) {
  Elf64_Ehdr header{};
  file.read(sizeof header).copy(reinterpret_cast<char*>(&header), sizeof header);
  return (header.e_machine == EM_AARCH64) == is_arm(host_target(""));
}

}  // namespace

struct Library::Loaded {
  template <typename Place>
  explicit Loaded(const std::shared_ptr<Place>& place)
      : call(std::bind_front(&Place::call, place)), raw(place->info()), info(info_of(raw)) {}

  std::function<CallResult(const NamedArrays&, const CallKind&)> call;
  const tilewright_model_info& raw;
  LibraryInfo info;
};

Library Library::open(const File& file, const std::string& path, int threads, const std::shared_ptr<Runner>& workers) {
  if (!is_dll(file)) read_prefix(file, path);  // Refuses any other kind of file.
  return Library(workers || is_dll(file) || !is_native(file)
                     ? std::make_shared<const Loaded>(std::make_shared<Elsewhere>(file, path, threads, workers))
                     : std::make_shared<const Loaded>(std::make_shared<InProcess>(file, path, threads)));
}

Library Library::load(const std::string& path, int threads, const std::shared_ptr<Runner>& workers) {
  return open(File::open(path), path, threads, workers);
}

Library Library::load(const File& file, int threads, const std::shared_ptr<Runner>& workers) {
  return open(file, file.proc_path(), threads, workers);
}

const LibraryInfo& Library::info() const { return loaded_->info; }

NamedArrays Library::run(const NamedArrays& inputs) const {
  NamedArrays results;
  for (const auto& [port, array] :
       std::views::zip(info().outputs, loaded_->call(inputs, {.wants_outputs = true}).outputs))
    results.push_back({port.name, array});
  return results;
}

std::vector<double> Library::time(const NamedArrays& inputs, int runs) const {
  return loaded_->call(inputs, {.runs = runs}).seconds;
}

Profile Library::profile(const NamedArrays& inputs) const {
  const tilewright_model_info& raw = loaded_->raw;
  const CallResult result = loaded_->call(inputs, {.wants_profile = true});
  Profile profile;
  SizeValues of_steps;
  for (const auto& [name, value] : std::views::zip(std::span(raw.size_names, raw.size_count), result.sizes)) {
    std::int64_t& size = (std::string_view(name).starts_with(kStepSizePrefix) ? of_steps : profile.sizes)[name];
    size = std::max(size, value);
  }
  for (std::size_t k = 0; k < raw.step_count; ++k) {
    const tilewright_step_info& step = raw.steps[k];
    if (result.step_calls[k] == 0) continue;
    profile.steps.push_back({step.label, step.node, step.workload, step.operations, step.bytes, result.step_calls[k],
                             result.step_seconds[k]});
    use_sizes_that_ran(profile.steps.back(), k, of_steps);
  }
  return profile;
}

bool is_library_file(const std::string& path) {
  std::error_code unreadable;
  if (!std::filesystem::is_regular_file(path, unreadable)) return false;
  const std::string start = File::open(path).read(8);
  if (start == "!<arch>\n") {
    throw InputError({path, "this is a static library, which only a linker can use", "give the .onnx file or a .so"});
  }
  return start.starts_with(ELFMAG) || start.starts_with(kWindowsMagic);
}

}  // namespace tilewright
