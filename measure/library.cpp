#include "measure/library.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <ranges>
#include <span>

#include "link/model_object.h"
#include "measure/remote_model.h"
#include "runtime/core/c_api.h"
#include "runtime/core/description.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

// Looks before anything in the file gets to run.
std::string read_prefix(const File& file, const std::string& path) {
  const std::string start = file.read(4096);
  const std::size_t marker = start.find(kPrefixMarker);
  Elf64_Ehdr header{};
  start.copy(reinterpret_cast<char*>(&header), sizeof header);
  if (!start.starts_with(ELFMAG) || marker == std::string::npos) {
    throw InputError({path, "this is not a library that Tilewright built", say("make one with ", Term::kBuild)});
  }
  if (std::cmp_less(file.size(), header.e_shoff + std::uint64_t{header.e_shnum} * header.e_shentsize)) {
    throw InputError({path, "the library is truncated", "copy or build it again"});
  }
  return &start[marker + kPrefixMarker.size()];
}

// The loader takes a path that it has seen for the library that it loaded then, even if the file has been replaced
// since. So each file gets its own spelling of the path, with the bits of its inode as "./" and "/".
std::string unique_spelling(const File& file, const std::string& path) {
  struct stat status{};
  ::fstat(file.descriptor(), &status);
  std::string spelling = "/";
  for (ino_t bits = status.st_ino; bits != 0; bits /= 2) spelling += bits % 2 == 1 ? "./" : "/";
  return spelling + std::filesystem::absolute(path).string();
}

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

class InProcess {
 public:
  InProcess(const File& file, const std::string& path, const std::string& prefix, int threads)
      : handle_(::dlopen(unique_spelling(file, path).c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (!handle_) {
      const std::string_view cause = ::dlerror();
      if (struct statvfs mount{}; ::fstatvfs(file.descriptor(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0) {
        throw InputError({path, "cannot load the library: its file system is mounted noexec",
                          "copy it to a folder from which programs may run"});
      }
      throw InputError(
          {path, concat("cannot load the library", cause.substr(cause.rfind(':'))), "build it for this machine"});
    }
    const auto find = [&]<typename Function>(Function*& function, const char* name) {
      function = reinterpret_cast<Function*>(::dlsym(handle_.get(), (prefix + name).c_str()));
      if (function == nullptr) throw InputError({path, concat("the library lacks ", prefix, name), "build it again"});
    };
    decltype(twmodel_info)* get_info = nullptr;
    decltype(twmodel_create)* create = nullptr;
    find(get_info, "_info");
    find(create, "_create");
    find(profile_, "_profile");
    find(release_, "_release");
    find(last_error_, "_last_error");
    find(destroy_, "_destroy");
    info_ = get_info();
    if (info_ == nullptr) throw std::bad_alloc();
    if (create(threads, &session_) != TILEWRIGHT_OK) throw InputError({.cause = last_error_()});
  }
  InProcess(const InProcess&) = delete;
  InProcess& operator=(const InProcess&) = delete;
  ~InProcess() { destroy_(session_); }

  const tilewright_model_info& info() const { return *info_; }

  CallResult call(const NamedArrays& inputs, const CallKind& kind) const {
    const auto run = [this](auto given, auto outputs, const tilewright_profile* profile) {
      if (profile_(session_, given.data(), given.size(), outputs.data(), outputs.size(), profile) != TILEWRIGHT_OK)
        throw InputError({.cause = last_error_()});
    };
    return call_model({info_, run, [this](auto outputs) { release_(outputs.data(), outputs.size()); }}, inputs, kind);
  }

 private:
  struct Unload {
    void operator()(void* handle) const { ::dlclose(handle); }
  };

  std::unique_ptr<void, Unload> handle_;
  decltype(twmodel_profile)* profile_ = nullptr;
  decltype(twmodel_release)* release_ = nullptr;
  decltype(twmodel_last_error)* last_error_ = nullptr;
  decltype(twmodel_destroy)* destroy_ = nullptr;
  const tilewright_model_info* info_ = nullptr;
  twmodel_session* session_ = nullptr;
};

class Elsewhere {
 public:
  Elsewhere(const File& file, std::string path, int threads, const std::shared_ptr<Runner>& workers)
      : path_(std::move(path)) {
    const MappedFile mapped = map_file(file.proc_path());
    const std::optional<ModelSections> sections = find_model_sections({mapped.data.get(), mapped.size});
    if (!sections) throw InputError({path_, "the library has lost its table of sections", "build it again"});
    // The bytecode of a stored library may end before its Unpacking, and zeros read as an empty one.
    std::vector<std::byte> encoded(sections->bytecode.begin(), sections->bytecode.end());
    encoded.resize(encoded.size() + sizeof(bytecode::Unpacking));
    const bytecode::Program program = bytecode::decode(encoded.data());
    description_ = std::make_unique<ModelDescription>(program);
    if (!workers) return;
    if (!worker_version().starts_with(concat(info().tool_version, ","))) {
      throw InputError(
          {path_, concat("a worker cannot run a library of version ", info().tool_version), "build it again"});
    }
    CpuTarget needed = built_for(info(), path_);
    needed.features = program.about.cpu_features;
    const auto missing = features_missing_on(workers->hello().machine, needed);
    if (!missing.empty()) {
      throw InputError(
          {path_, concat("the worker's CPU lacks ", join(missing, ", ")),
           say("build it for the target that ", Term::kDescribeTarget, " describes with ", Term::kWorker)});
    }
    ModelStart start{.bytecode = std::move(encoded),
                     .code = {sections->code.begin(), sections->code.end()},
                     .entries = std::vector<std::uint64_t>(sections->entries.size() / sizeof(std::uint64_t)),
                     .threads = threads};
    const std::span entries = std::as_writable_bytes(std::span(start.entries));
    std::ranges::copy(sections->entries.first(entries.size()), entries.begin());
    remote_.emplace(workers, std::move(start), sections->weights, mapped.data);
  }

  const tilewright_model_info& info() const { return description_->info(); }

  CallResult call(const NamedArrays& inputs, const CallKind& kind) const {
    if (remote_) return remote_->call(inputs, kind);
    throw InputError({path_, concat("the library is for ", built_for(info(), path_).cpu, ", and cannot run here"),
                      say("name such a machine with ", Term::kWorker)});
  }

 private:
  std::string path_;
  std::unique_ptr<ModelDescription> description_;
  std::optional<RemoteModel> remote_;
};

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
  const std::string prefix = read_prefix(file, path);
  return Library(workers || !is_native(file)
                     ? std::make_shared<const Loaded>(std::make_shared<Elsewhere>(file, path, threads, workers))
                     : std::make_shared<const Loaded>(std::make_shared<InProcess>(file, path, prefix, threads)));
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
  for (const auto& [step, calls, seconds] :
       std::views::zip(std::span(raw.steps, raw.step_count), result.step_calls, result.step_seconds)) {
    if (calls > 0)
      profile.steps.push_back({step.label, step.node, step.workload, step.operations, step.bytes, calls, seconds});
  }
  for (const auto& [name, value] : std::views::zip(std::span(raw.size_names, raw.size_count), result.sizes)) {
    profile.sizes[name] = std::max(profile.sizes[name], value);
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
  return start.starts_with(ELFMAG);
}

}  // namespace tilewright
