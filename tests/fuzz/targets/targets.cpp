#include "tests/fuzz/targets/targets.h"

#include <unistd.h>

#include <filesystem>
#include <map>
#include <ranges>
#include <sstream>

#include "accelerator/emulator/files/program.h"
#include "accelerator/emulator/functional.h"
#include "accelerator/emulator/timing.h"
#include "compiler/model.h"
#include "database/log.h"
#include "database/text_reader.h"
#include "frontend/tensors/tensor_formats.h"
#include "measure/worker/protocol.h"
#include "schedules/space/space.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "target/targets.h"

namespace tilewright {
namespace {

class Saved {
 public:
  Saved(std::string_view bytes, std::string_view extension)
      : path(std::filesystem::temp_directory_path() / concat("fuzz", ::getpid(), extension)) {
    write_file(path, bytes);
  }
  Saved(const Saved&) = delete;
  Saved& operator=(const Saved&) = delete;
  ~Saved() { ::unlink(path.c_str()); }

  const std::string path;
};

std::vector<Space> spaces_of(const std::string& path, std::size_t most) {
  const CpuTarget target = preset_target("x86-64-v3").value();
  const Model model = load_model(path);
  const std::vector<Layout> layouts = assign_layouts(model.graph, kLayoutPolicies.front(), target.vector_bytes);
  std::vector<Space> spaces;
  for (const WorkloadUse& use : list_workloads(model.graph, layouts, model.typical.front()) | std::views::take(most))
    spaces.emplace_back(use.workload, target);
  return spaces;
}

void graphs(std::string_view bytes) {
  for (const Space& space : spaces_of(Saved(bytes, ".onnx").path, 2)) verify(space.lower(space.default_schedule()));
}

void tensors(std::string_view bytes) {
  if (bytes.starts_with("PK")) {
    read_tensors(Saved(bytes, ".npz").path);
  } else if (bytes.starts_with("\x93")) {
    const std::string again = frontend::encode_npy(frontend::decode_npy(bytes, ""));
    check(frontend::encode_npy(frontend::decode_npy(again, "")) == again, "an array survives saving");
  } else {
    const std::string again = frontend::encode_pb(frontend::decode_pb(bytes, ""));
    check(frontend::encode_pb(frontend::decode_pb(again, "")) == again, "a tensor survives saving");
  }
}

void shapes(std::string_view bytes) {
  if (bytes.starts_with('{')) {
    const Target target = parse_target(bytes, "");
    check(parse_target(to_json_text(target), "") == target, "a target survives saving");
  } else if (bytes.contains('=')) {
    parse_dims({std::string(bytes)});
  } else {
    parse_shapes({std::string(bytes)});
  }
}

// A log may offer any schedule to any task.
void schedules(std::string_view bytes) {
  static const std::vector<Space> kSpaces = spaces_of(EXAMPLE_MODEL, 100);
  if (bytes.empty()) return;
  const Space& space = kSpaces[static_cast<unsigned char>(bytes.front()) % kSpaces.size()];
  const Schedule schedule = parse_schedule(bytes.substr(1), "");
  if (space.objection(schedule)) return;
  space.features(schedule);
  verify(space.lower(schedule));
}

void logs(std::string_view bytes) {
  const Saved file(bytes, ".log");
  const Log log = Log::open_to_read(file.path);
  log.summaries();
  log.selections();
  log.to_json_lines();
}

void messages(std::string_view bytes) {
  if (bytes.empty()) return;
  const std::span message = std::as_bytes(std::span(bytes).subspan(1));
  if (bytes.front() == 'h') encode(decode_hello(message));
  if (bytes.front() == 'o') encode(decode_order(message));
  if (bytes.front() == 'r') encode(decode_reply(message));
}

void programs(std::string_view bytes) {
  const emulator::Program program = emulator::load_program(Saved(bytes, ".program").path);
  std::ostringstream listing;
  disassemble(program, listing);
  emulator::TimingEngine(program.hardware, {.tensors = program.tensors}).consume(program.instructions);
  std::vector<std::byte> arena = initial_arena(program);
  emulator::FunctionalEngine(program.hardware, arena).consume(program.instructions);
}

}  // namespace

void feed_target(std::string_view target, std::string_view bytes) {
  static const std::map<std::string_view, void (*)(std::string_view)> kTargets{
      {"graphs", graphs}, {"tensors", tensors},   {"shapes", shapes},    {"schedules", schedules},
      {"logs", logs},     {"messages", messages}, {"programs", programs}};
  try {
    kTargets.at(target)(bytes);
  } catch (const InputError&) {      // NOLINT(bugprone-empty-catch): the tool reports these two as bad input.
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace tilewright
