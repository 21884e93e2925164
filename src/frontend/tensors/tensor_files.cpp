#include "frontend/tensors/tensor_files.h"

#include <zip.h>

#include <filesystem>
#include <memory>
#include <ostream>
#include <ranges>
#include <set>
#include <span>

#include "frontend/onnx/limits.h"
#include "frontend/tensors/tensor_formats.h"
#include "graph/graph.h"
#include "support/destination.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

std::string_view name_of(TensorRole role) { return role == TensorRole::kInput ? "input" : "output"; }

std::string numbered_file(const std::string& folder, TensorRole role, std::size_t position) {
  return fs::path(folder) / concat(name_of(role), "_", position, ".pb");
}

Archive open_archive(const std::string& path) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  throw InputError({path, "cannot open it as a .npz file: " + cause});
}

std::string read_member(zip_t* archive, const zip_stat_t& member, const std::string& where) {
  if (member.size > frontend::kMostTensorBytes) throw InputError({where, "the array is past the limit for one tensor"});
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive, member.index, 0), zip_fclose);
  if (!file) throw InputError({where, zip_strerror(archive)});
  // Reads in chunks, since the stated size may be damaged, and to the end, where libzip verifies the checksum.
  std::string bytes;
  std::string piece(std::size_t{1} << 16, '\0');
  for (zip_int64_t count = 0; (count = zip_fread(file.get(), piece.data(), piece.size())) != 0;) {
    if (count < 0) throw InputError({where, concat("the file is damaged: ", zip_file_strerror(file.get()))});
    bytes.append(piece, 0, static_cast<std::size_t>(count));
  }
  return bytes;
}

NamedArrays read_npz(const std::string& path) {
  const Archive archive = open_archive(path);
  NamedArrays arrays;
  std::size_t unnamed = 0;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t member;
    if (zip_stat_index(archive.get(), index, 0, &member) != 0) throw InputError({path, zip_strerror(archive.get())});
    std::string name = member.name;
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    const std::string where = concat(path, ", array '", name, "'");
    if (name == concat("arr_", unnamed)) {
      name.clear();
      ++unnamed;
    }
    arrays.push_back({name, frontend::decode_npy(read_member(archive.get(), member, where), where)});
  }
  return arrays;
}

void write_npz(const std::string& path, const NamedArrays& arrays) {
  // An empty archive is written directly, since libzip would delete it.
  if (arrays.empty()) return write_file(path, std::string("PK\5\6").append(18, '\0'));
  std::vector<std::string> members;
  members.reserve(arrays.size());
  // In memory, since libzip's own temporary file would outlive a process that is killed.
  const std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> memory(zip_source_buffer_create(nullptr, 0, 0, nullptr),
                                                                      zip_source_free);
  zip_source_keep(memory.get());
  Archive archive(zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr), zip_discard);
  const auto fail = [&] { throw InputError({path, concat("cannot write the file: ", zip_strerror(archive.get()))}); };
  std::size_t unnamed = 0;
  for (const NamedArray& named : arrays) {
    const std::string& bytes = members.emplace_back(frontend::encode_npy(named.array));
    const std::string name = (named.name.empty() ? concat("arr_", unnamed++) : named.name) + ".npy";
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const zip_int64_t index = zip_file_add(archive.get(), name.c_str(), source, ZIP_FL_OVERWRITE);
    if (index < 0) zip_source_free(source);
    if (index < 0 || zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) != 0) fail();
  }
  // This frees the archive only if it succeeds.
  if (zip_close(archive.get()) != 0) fail();
  std::ignore = archive.release();
  write_file(path, [&](std::ostream& out) {
    zip_source_open(memory.get());
    std::string piece(1 << 20, '\0');
    for (zip_int64_t count = 0; (count = zip_source_read(memory.get(), piece.data(), piece.size())) > 0;) {
      out.write(piece.data(), count);
    }
  });
}

const ContainerPort* container_at(const ContainerPorts& containers, TensorRole role, std::size_t position) {
  const auto found = std::ranges::find_if(
      containers, [&](const ContainerPort& port) { return port.role == role && port.position == position; });
  return found == containers.end() ? nullptr : &*found;
}

NamedArrays read_pb(const std::string& path, const ContainerPort* container) {
  const MappedFile file = map_file(path);
  return container != nullptr ? frontend::decode_container_pb(*container, file.text(), path)
                              : NamedArrays{frontend::decode_pb(file.text(), path)};
}

NamedArrays read_folder(const std::string& folder, const ContainerPorts& containers, TensorRole role) {
  NamedArrays arrays;
  NamedArrays second_parts;
  std::error_code error;
  for (std::string path; fs::exists(path = numbered_file(folder, role, arrays.size()), error);) {
    const NamedArrays parts = read_pb(path, container_at(containers, role, arrays.size()));
    arrays.push_back(parts.front());
    second_parts.append_range(parts | std::views::drop(1));
  }
  if (fs::exists(numbered_file(folder, role, arrays.size() + 1), error)) {
    throw InputError(
        {numbered_file(folder, role, arrays.size()), "the file is missing, although a later one is there"});
  }
  if (const fs::path inner = fs::path(folder) / "test_data_set_0"; arrays.empty() && fs::exists(inner, error)) {
    throw InputError(
        {folder, concat("the folder has no ", name_of(role), "_0.pb"), "name one data set, such as " + inner.string()});
  }
  arrays.append_range(second_parts);
  return arrays;
}

void write_folder(const std::string& folder, const NamedArrays& arrays, const ContainerPorts& containers,
                  TensorRole role) {
  const auto has_second_part = [&](const ContainerPort& port) {
    return port.role == role && !port.second_part.empty();
  };
  std::size_t second_part = arrays.size() - std::ranges::count_if(containers, has_second_part);
  std::vector<std::string> encoded;
  for (const NamedArray& named : std::span(arrays).first(second_part)) {
    const ContainerPort* port = container_at(containers, role, encoded.size());
    const Array second = port != nullptr && has_second_part(*port) ? arrays[second_part++].array : Array();
    encoded.push_back(port != nullptr ? frontend::encode_container_pb(*port, named.array, second)
                                      : frontend::encode_pb(named));
  }
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw InputError({folder, "cannot create the folder: " + error.message()});
  std::size_t position = 0;
  for (const std::string& bytes : encoded) write_file(numbered_file(folder, role, position++), bytes);
  // Files left by an earlier run would be read as this one's.
  while (fs::remove(numbered_file(folder, role, position), error)) ++position;
}

}  // namespace

NamedArrays read_tensors(const std::string& path, const ContainerPorts& containers, TensorRole role) {
  if (std::error_code error; fs::is_directory(path, error)) return read_folder(path, containers, role);
  const MappedFile file = map_file(path);
  if (file.size == 0) throw InputError({path, "the file is empty"});
  if (file.text().starts_with("PK")) return read_npz(path);
  if (file.text().starts_with("\x93NUMPY")) return {{"", frontend::decode_npy(file.text(), path)}};
  if (path.ends_with(".pb")) return read_pb(path, container_at(containers, role, 0));
  throw InputError(
      {path, "this is not a .npz, .npy or .pb file", "save the arrays with numpy.savez(FILE, NAME=array, ...)"});
}

bool is_tensor_file(const std::string& path) {
  return path.ends_with(".npz") || path.ends_with(".npy") || destination_of(path).is_stream;
}

void write_tensors(const std::string& path, const NamedArrays& arrays, const ContainerPorts& containers,
                   TensorRole role) {
  if (!is_tensor_file(path)) return write_folder(path, arrays, containers, role);
  if (!path.ends_with(".npy")) return write_npz(path, arrays);
  if (arrays.size() != 1) {
    throw InputError({path, concat("a .npy file holds one array, but there are ", arrays.size()), "name a .npz file"});
  }
  write_file(path, frontend::encode_npy(arrays.front().array));
}

NamedArrays match_names(NamedArrays arrays, const std::vector<std::string>& names, TensorRole role) {
  const auto expected = [&] { return concat("the model's ", name_of(role), "s are: ", join(names, ", ")); };
  std::multiset<std::string> seen;
  for (std::size_t position = 0; position < arrays.size(); ++position) {
    std::string& name = arrays[position].name;
    if (name.empty() && position >= names.size()) {
      throw InputError({.cause = concat(arrays.size(), " arrays are given, but ", expected())});
    }
    if (name.empty()) name = names[position];
    // A model may list one output twice.
    const auto allowed = static_cast<std::size_t>(std::ranges::count(names, name));
    if (allowed == 0) throw InputError({.cause = concat("an array is named '", name, "', but ", expected())});
    seen.insert(name);
    if (seen.count(name) > allowed) throw InputError({.cause = concat(name_of(role), " '", name, "' is given twice")});
  }
  return arrays;
}

NamedArrays read_inputs(const std::string& path, const Graph& graph) {
  return match_names(read_tensors(path, containers_in(graph.metadata)), graph.input_names);
}

}  // namespace tilewright
