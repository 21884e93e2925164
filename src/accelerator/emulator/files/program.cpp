// A program file is one line of JSON, then the bytes of each data segment, then the instructions.
#include "accelerator/emulator/files/program.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <ostream>

#include "accelerator/emulator/files/hardware_file.h"
#include "support/error.h"
#include "support/files.h"
#include "support/json.h"
#include "support/text.h"

namespace tilewright::emulator {
namespace {

using nlohmann::json;

constexpr const char* kFormat = "tilewright-program";
constexpr std::uint64_t kVersion = 1;
constexpr std::uint64_t kMostBytes = std::uint64_t{1} << 33;  // Of a file, and of an arena.

struct [[gnu::packed]] Record {
  Funct funct;
  std::uint64_t rs1;
  std::uint64_t rs2;
};
static_assert(sizeof(Record) == 17 && std::endian::native == std::endian::little);

class Reader {
 public:
  Reader(std::string_view contents, std::string path) : rest_(contents), path_(std::move(path)) {}

  Program read() {
    const json header = read_header();
    Program program{.hardware = hardware_from_json(member(header, "hardware"), path_),
                    .arena_bytes = number(header, "arena_bytes")};
    for (const json& entry : list(header, "tensors")) {
      if (!member(entry, "name").is_string()) refuse("a tensor's 'name' must be text");
      const Tensor tensor{entry["name"], number(entry, "address"), number(entry, "bytes")};
      check_inside(program, concat("tensor '", tensor.name, "'"), tensor.address, tensor.bytes);
      program.tensors.push_back(tensor);
    }
    for (const json& entry : list(header, "data")) {
      const auto bytes = std::as_bytes(std::span(take(number(entry, "bytes"))));
      check_inside(program, "a data segment", number(entry, "address"), bytes.size());
      program.data.push_back({number(entry, "address"), {bytes.begin(), bytes.end()}});
    }
    const std::string_view records = take(number(header, "instructions") * sizeof(Record));
    if (!rest_.empty()) refuse(concat(rest_.size(), " bytes follow the last instruction"));
    program.instructions.reserve(records.size() / sizeof(Record));
    for (std::size_t offset = 0; offset < records.size(); offset += sizeof(Record)) {
      Record record;
      std::memcpy(&record, &records[offset], sizeof(Record));
      program.instructions.push_back({record.funct, record.rs1, record.rs2});
    }
    return program;
  }

 private:
  [[noreturn]] void refuse(Message cause, Message fix = {}) const {
    throw InputError({path_, std::move(cause), std::move(fix)});
  }

  json read_header() {
    json header = json::parse(rest_.substr(0, rest_.find('\n')), refuse_deep_json(path_), /*allow_exceptions=*/false);
    if (!header.contains("format") || header["format"] != kFormat) {
      refuse("this is not an accelerator program", say("for a table of tilings, use ", Term::kReplayTilings));
    }
    if (number(header, "version") > kVersion) {
      refuse(concat("the program has format ", number(header, "version"), ", and this release reads up to ", kVersion),
             "upgrade Tilewright");
    }
    take(std::min(rest_.find('\n'), rest_.size()) + 1);
    return header;
  }

  std::string_view take(std::uint64_t bytes) {
    if (bytes > rest_.size()) refuse("the file is cut short", "write or copy it again");
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  const json& member(const json& object, const char* key) const {
    if (!object.contains(key)) refuse(concat("the header lacks '", key, "'"));
    return object[key];
  }

  const json& list(const json& object, const char* key) const {
    if (!member(object, key).is_array()) refuse(concat("'", key, "' must be a list"));
    return object[key];
  }

  std::uint64_t number(const json& object, const char* key) const {
    if (!member(object, key).is_number_unsigned() || object[key].get<std::uint64_t>() > kMostBytes) {
      refuse(concat("'", key, "' must be a whole number from 0 to ", kMostBytes));
    }
    return object[key];
  }

  void check_inside(const Program& program, std::string_view what, std::uint64_t address, std::uint64_t bytes) const {
    if (address + bytes > program.arena_bytes) {
      refuse(concat(what, " ends at byte ", address + bytes, ", but the arena has ", program.arena_bytes));
    }
  }

  std::string_view rest_;
  std::string path_;
};

}  // namespace

void save_program(const Program& program, const std::string& path) {
  json header = {{"format", kFormat},
                 {"version", kVersion},
                 {"hardware", to_json(program.hardware)},
                 {"arena_bytes", program.arena_bytes},
                 {"tensors", json::array()},
                 {"data", json::array()},
                 {"instructions", program.instructions.size()}};
  for (const Tensor& tensor : program.tensors) {
    header["tensors"].push_back({{"name", tensor.name}, {"address", tensor.address}, {"bytes", tensor.bytes}});
  }
  for (const Segment& segment : program.data) {
    header["data"].push_back({{"address", segment.address}, {"bytes", segment.bytes.size()}});
  }
  write_file(path, [&](std::ostream& out) {
    out << header.dump(-1, ' ', false, json::error_handler_t::replace) << "\n";
    for (const Segment& segment : program.data) {
      out.write(reinterpret_cast<const char*>(segment.bytes.data()), std::ssize(segment.bytes));
    }
    for (const Instruction& instruction : program.instructions) {
      const Record record{instruction.funct, instruction.rs1, instruction.rs2};
      out.write(reinterpret_cast<const char*>(&record), sizeof(Record));
    }
  });
}

Program load_program(const std::string& path) { return Reader(map_file(path, kMostBytes).text(), path).read(); }

std::vector<std::byte> initial_arena(const Program& program) {
  std::vector<std::byte> arena(program.arena_bytes);
  for (const Segment& segment : program.data) {
    check(segment.address + segment.bytes.size() <= arena.size(), "a program's data lies inside its arena");
    std::ranges::copy(segment.bytes, arena.data() + segment.address);
  }
  return arena;
}

}  // namespace tilewright::emulator
