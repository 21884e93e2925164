#include "measure/worker/protocol.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "support/error.h"
#include "support/json.h"
#include "support/text.h"
#include "support/version.h"

template <>
struct nlohmann::adl_serializer<tilewright::Bytes> {
  static void to_json(json& out, const tilewright::Bytes& bytes) {
    const auto* first = reinterpret_cast<const std::uint8_t*>(bytes.data());
    out = json::binary({first, first + bytes.size()});
  }
  static void from_json(const json& in, tilewright::Bytes& bytes) {
    bytes.assign_range(std::as_bytes(std::span(in.get_binary())));
  }
};

template <>
struct nlohmann::adl_serializer<tilewright::Array> {
  static void to_json(json& out, const tilewright::Array& array) {
    using namespace tilewright;
    out = {{"type", array.type()}, {"dims", array.dims()}};
    if (array.type() == DType::kString) {
      out["strings"] = std::vector<std::string>(std::from_range, array.elements<std::string>());
    } else {
      out["bytes"] = Bytes(std::from_range, array.bytes());
    }
  }
  static void from_json(const json& in, tilewright::Array& array) {
    using namespace tilewright;
    const auto type = in.at("type").get<DType>();
    const auto dims = in.at("dims").get<Dims>();
    const bool is_known = std::to_underlying(type) < kTypeFacts.size() && bytes_of(type) > 0;
    // In floating point, where it cannot wrap around.
    double size = !is_known ? NAN : type == DType::kString ? 1 : static_cast<double>(bytes_of(type));
    for (const std::int64_t extent : dims) size *= extent < 0 ? NAN : static_cast<double>(extent);
    const std::size_t given = type == DType::kString ? in.at("strings").size() : in.at("bytes").get_binary().size();
    if (size != static_cast<double>(given)) throw json::other_error::create(0, "an array has the wrong size", &in);
    array = Array(type, dims);
    if (type == DType::kString) {
      std::ranges::copy(in["strings"].get<std::vector<std::string>>(), array.elements<std::string>().begin());
    } else {
      std::ranges::copy(std::as_bytes(std::span(in["bytes"].get_binary())), array.bytes().begin());
    }
  }
};

// An optional field is a list of at most one.
template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) {
    out = json::array();
    if (value) out.push_back(*value);
  }
  static void from_json(const json& in, std::optional<T>& value) {
    if (!in.empty()) value = in.at(0).get<T>();
  }
};

namespace tilewright {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Machine, architecture, cpu, features, cache_bytes, threads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hello, version, machine, boot, cores, little_cores, device, driver_error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RandomInput, type, elements, low, high, seed, given)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Setting, id, inputs, output_type, output_elements, sizes, threads, flush_bytes,
                                   outlier_share)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PhaseEntry, offset, items, scratch_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Code, image, phases)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Slot, packed_bytes, temporary_bytes, is_weight, is_fresh)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelImage, id, packing_id, slots, prepare, run)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Probes, offsets, values)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Emulation, hardware, memory_bytes, tables, seed, is_on_device)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, setting, reference, incumbent, candidate, tolerance, probes, emulation,
                                   timeout)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NamedArray, name, array)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallKind, runs, wants_outputs, wants_profile)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelStart, model, bytecode, code, entries, weight_bytes, threads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelWeights, model, offset, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelCall, model, inputs, kind)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelEnd, model)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CpuTarget, features, vector_bytes, l3_bytes, threads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PeaksOrder, target, factors)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timing, nanoseconds, to_incumbent, to_reference)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, kind, cause)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallResult, seconds, outputs, step_seconds, step_calls, sizes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Peaks, operations_per_second, bytes_per_second)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reply, failure, timing, call, refusal, peaks)

namespace {

using Json = nlohmann::json;
using Prefix = std::array<std::byte, 4>;

static_assert(std::endian::native == std::endian::little);
constexpr int kProtocol = 7;  // Changes with the messages, and with the bytecode's encoding.
constexpr std::uint32_t kLongestMessage = 256 << 20;
// Slurm holds a job's output back until a line ends.
constexpr std::byte kEnd{'\n'};

[[noreturn]] void refuse_message(std::string_view cause) {
  throw InputError({.cause = concat("a message between tuner and worker is garbled: ", cause),
                    .fix = "a worker has to be started by a tuner of the same version"});
}

Bytes framed(std::span<const std::byte> body) {
  Bytes message(std::from_range, std::bit_cast<Prefix>(static_cast<std::uint32_t>(body.size())));
  message.append_range(body);
  message.push_back(kEnd);
  return message;
}

Bytes framed_json(const Json& json) {
  const std::vector<std::uint8_t> body = Json::to_msgpack(json);
  if (body.size() > kLongestMessage) {
    throw InputError({Term::kWorker,
                      concat("one message may have ", kLongestMessage >> 20, " MiB, and this has ", body.size() >> 20),
                      "use smaller inputs, or copy the library to that machine"});
  }
  return framed(std::as_bytes(std::span(body)));
}

// The library's reader recurses, so a garbled message could overflow the stack.
class ShallowBuilder
    : public nlohmann::detail::json_sax_dom_parser<Json,
                                                   nlohmann::detail::iterator_input_adapter<const std::uint8_t*>> {
 public:
  using json_sax_dom_parser::json_sax_dom_parser;

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the reader is a template, and calls these by name.
  bool start_object(std::size_t size) { return nest(1) && json_sax_dom_parser::start_object(size); }
  bool start_array(std::size_t size) { return nest(1) && json_sax_dom_parser::start_array(size); }
  bool end_object() { return nest(-1) && json_sax_dom_parser::end_object(); }
  bool end_array() { return nest(-1) && json_sax_dom_parser::end_array(); }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

 private:
  bool nest(int levels) { return (depth_ += levels) <= kDeepestJson; }

  int depth_ = 0;
};

template <typename Convert>
auto decode(std::span<const std::byte> message, const Convert& convert) {
  try {
    const auto* first = reinterpret_cast<const std::uint8_t*>(message.data());
    Json json;
    ShallowBuilder builder(json);
    if (!Json::sax_parse(first, first + message.size(), &builder, Json::input_format_t::msgpack))
      refuse_message("it is nested too deeply");
    return convert(json);
  } catch (const Json::exception& error) {
    refuse_message(error.what());
  }
}

template <std::size_t Kind = 0>
Order order_from(const Json& json) {
  if constexpr (Kind == std::variant_size_v<Order>) {
    refuse_message("it is no kind of order");
  } else {
    if (json.at("kind") != Kind) return order_from<Kind + 1>(json);
    return json.at("order").get<std::variant_alternative_t<Kind, Order>>();
  }
}

}  // namespace

std::string worker_version() { return concat(tool_version(), ", protocol ", kProtocol); }

std::string windows_identity(std::string host_name) {
  std::ranges::transform(host_name, host_name.begin(), [](unsigned char c) { return std::tolower(c); });
  return "Windows on " + host_name.substr(0, host_name.find('.'));
}

Bytes encode(const Hello& hello) { return framed_json(hello); }

Bytes encode(const Order& order) {
  Json json{{"kind", order.index()}};
  std::visit([&](const auto& body) { json["order"] = body; }, order);
  return framed_json(json);
}

Bytes encode(const Reply& reply) { return framed_json(reply); }

Bytes heartbeat() { return framed({}); }

Hello decode_hello(std::span<const std::byte> message) {
  return decode(message, [](const Json& json) {
    const auto version = json.at("version").get<std::string>();
    return version == worker_version() ? json.get<Hello>() : Hello{version};
  });
}

Order decode_order(std::span<const std::byte> message) { return decode(message, order_from<>); }

Reply decode_reply(std::span<const std::byte> message) {
  Reply reply = decode(message, [](const Json& json) { return json.get<Reply>(); });
  if (reply.failure && std::to_underlying(reply.failure->kind) >= kFailureNames.size())
    refuse_message("an unknown failure");
  return reply;
}

std::optional<Bytes> read_message(const std::function<bool(std::span<std::byte>)>& read) {
  Prefix prefix{};
  if (!read(prefix)) return std::nullopt;
  const auto length = std::bit_cast<std::uint32_t>(prefix);
  if (length > kLongestMessage) refuse_message(concat("it claims to have ", length, " bytes"));
  Bytes message(length + 1);
  if (!read(message)) return std::nullopt;
  if (message.back() != kEnd) refuse_message("it does not end where it should");
  message.pop_back();
  return message;
}

}  // namespace tilewright
