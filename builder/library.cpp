#include "builder/library.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <filesystem>
#include <span>

#include "link/model_object.h"
#include "runtime/c_api.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {
namespace {

// Looks before anything in the file gets to run.
std::string read_prefix(const File& file, const std::string& path) {
  const std::string start = file.read(4096);
  const std::size_t marker = start.find(kPrefixMarker);
  Elf64_Ehdr header{};
  start.copy(reinterpret_cast<char*>(&header), sizeof header);
  if (!start.starts_with(ELFMAG) || marker == std::string::npos) {
    throw InputError(
        {path, "this is not a library that Tilewright built", "make one with `tune build MODEL.onnx -o OUT.so`"});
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

// Views of arrays, which must outlive them.
class CInputs {
 public:
  explicit CInputs(const NamedArrays& arrays) {
    for (const auto& [name, array] : arrays) {
      inputs_.push_back({.name = name.empty() ? nullptr : name.c_str(),
                         .type = static_cast<std::int32_t>(array.type()),
                         .rank = static_cast<std::int32_t>(array.dims().size()),
                         .shape = array.dims().data(),
                         .data = array.type() == DType::kString ? view_strings(array) : array.bytes().data()});
    }
  }

  const tilewright_input* data() const { return inputs_.data(); }
  std::size_t size() const { return inputs_.size(); }

 private:
  const void* view_strings(const Array& array) {
    std::vector<tilewright_string>& views = strings_.emplace_back();
    for (const std::string& text : array.elements<std::string>()) views.push_back({text.data(), text.size()});
    return views.data();
  }

  std::vector<tilewright_input> inputs_;
  std::deque<std::vector<tilewright_string>> strings_;
};

Array copy_of(const tilewright_output& output) {
  Array array(static_cast<DType>(output.type), Dims(output.shape, output.shape + output.rank));
  if (array.type() == DType::kString) {
    std::ranges::transform(std::span(static_cast<const tilewright_string*>(output.data), array.size()),
                           array.elements<std::string>().begin(),
                           [](const tilewright_string& text) { return std::string(text.data, text.size); });
  } else {
    std::memcpy(array.bytes().data(), output.data, output.bytes);
  }
  return array;
}

}  // namespace

class Library::Loaded {
 public:
  Loaded(const File& file, const std::string& path, int threads) : prefix_(read_prefix(file, path)) {
    handle_.reset(::dlopen(unique_spelling(file, path).c_str(), RTLD_NOW | RTLD_LOCAL));
    if (!handle_) {
      const std::string_view cause = ::dlerror();
      throw InputError(
          {path, concat("cannot load the library", cause.substr(cause.rfind(':'))), "build it for this machine"});
    }
    const auto find = [&]<typename Function>(Function*& function, const char* name) {
      function = reinterpret_cast<Function*>(::dlsym(handle_.get(), (prefix_ + name).c_str()));
      if (function == nullptr) throw InputError({path, concat("the library lacks ", prefix_, name), "build it again"});
    };
    decltype(twmodel_info)* get_info = nullptr;
    decltype(twmodel_create)* create = nullptr;
    find(get_info, "_info");
    find(create, "_create");
    find(profile_, "_profile");
    find(release_, "_release");
    find(last_error_, "_last_error");
    find(destroy_, "_destroy");
    raw_ = get_info();
    if (raw_ == nullptr) throw std::bad_alloc();
    info_ = {.name = raw_->name,
             .model_hash = raw_->model_hash,
             .target = raw_->target,
             .tool_version = raw_->tool_version,
             .inputs = ports_of({raw_->inputs, raw_->input_count}),
             .outputs = ports_of({raw_->outputs, raw_->output_count})};
    for (const auto& [key, value] : std::span(raw_->metadata, raw_->metadata_count)) info_.metadata[key] = value;
    if (create(threads, &session_) != TILEWRIGHT_OK) throw InputError({.cause = last_error_()});
  }
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;
  ~Loaded() { destroy_(session_); }

  const LibraryInfo& info() const { return info_; }
  const tilewright_model_info& raw_info() const { return *raw_; }

  // Returns the seconds that the call took. `use` sees the outputs before they are released.
  double call(const CInputs& inputs, const tilewright_profile* profile,
              const std::function<void(std::span<const tilewright_output>)>& use = {}) const {
    std::vector<tilewright_output> outputs(raw_->output_count);
    const auto release = [&](tilewright_output* first) { release_(first, outputs.size()); };
    const std::unique_ptr<tilewright_output, decltype(release)> held(outputs.data(), release);
    const auto start = std::chrono::steady_clock::now();
    if (profile_(session_, inputs.data(), inputs.size(), outputs.data(), outputs.size(), profile) != TILEWRIGHT_OK) {
      throw InputError({.cause = last_error_()});
    }
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (use) use(outputs);
    return elapsed.count();
  }

 private:
  struct Unload {
    void operator()(void* handle) const { ::dlclose(handle); }
  };

  std::string prefix_;
  std::unique_ptr<void, Unload> handle_;
  decltype(twmodel_profile)* profile_ = nullptr;
  decltype(twmodel_release)* release_ = nullptr;
  decltype(twmodel_last_error)* last_error_ = nullptr;
  decltype(twmodel_destroy)* destroy_ = nullptr;
  const tilewright_model_info* raw_ = nullptr;
  LibraryInfo info_;
  twmodel_session* session_ = nullptr;
};

Library Library::load(const std::string& path, int threads) {
  return Library(std::make_shared<const Loaded>(File::open(path), path, threads));
}

Library Library::build(const Model& model, const Recipe& recipe, const Target& target) {
  const File file = build_in_memory(model, recipe, target);
  return Library(std::make_shared<const Loaded>(file, file.proc_path(), (model.offload ? model.host : target).threads));
}

const LibraryInfo& Library::info() const { return loaded_->info(); }

NamedArrays Library::run(const NamedArrays& inputs) const {
  NamedArrays results;
  loaded_->call(CInputs(inputs), nullptr, [&](std::span<const tilewright_output> outputs) {
    for (const tilewright_output& output : outputs)
      results.push_back({info().outputs[results.size()].name, copy_of(output)});
  });
  return results;
}

std::vector<double> Library::time(const NamedArrays& inputs, int runs) const {
  const CInputs views(inputs);
  std::vector<double> seconds(runs);
  std::ranges::generate(seconds, [&] { return loaded_->call(views, nullptr); });
  return seconds;
}

Profile Library::profile(const NamedArrays& inputs) const {
  const tilewright_model_info& raw = loaded_->raw_info();
  std::vector<double> seconds(raw.step_count);
  std::vector<std::int64_t> calls(raw.step_count);
  std::vector<std::int64_t> sizes(raw.size_count);
  const tilewright_profile arrays{seconds.data(), calls.data(), sizes.data()};
  loaded_->call(CInputs(inputs), &arrays);

  Profile profile;
  for (std::size_t k = 0; k < raw.step_count; ++k) {
    const auto& [label, node, workload, operations, bytes] = raw.steps[k];
    if (calls[k] > 0) profile.steps.push_back({label, node, workload, operations, bytes, calls[k], seconds[k]});
  }
  for (std::size_t k = 0; k < raw.size_count; ++k) {
    std::int64_t& size = profile.sizes[raw.size_names[k]];
    size = std::max(size, sizes[k]);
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
