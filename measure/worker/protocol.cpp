#include "measure/worker/protocol.h"

#include <array>
#include <bit>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/text.h"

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

namespace tilewright {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RandomInput, type, elements, low, high, seed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Setting, id, inputs, output_type, output_elements, sizes, threads, flush_bytes,
                                   outlier_share)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PhaseEntry, offset, items, scratch_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Code, image, phases)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Slot, packed_bytes, temporary_bytes, is_weight)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelImage, id, packing_id, slots, prepare, run)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Probes, offsets, values)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Emulation, hardware, memory_bytes, tables, seed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, setting, reference, incumbent, candidate, tolerance, probes, emulation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timing, nanoseconds, to_incumbent, to_reference)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, kind, cause)

namespace {

using Json = nlohmann::json;
using Prefix = std::array<std::byte, 4>;

static_assert(std::endian::native == std::endian::little);
constexpr std::uint32_t kLongestMessage = 256 << 20;

[[noreturn]] void refuse_message(std::string_view cause) {
  throw InputError({.cause = concat("a message between tuner and worker is garbled: ", cause),
                    .fix = "`tune worker` is for a tuner of the same version to start"});
}

Bytes framed(std::span<const std::byte> body) {
  Bytes message(std::from_range, std::bit_cast<Prefix>(static_cast<std::uint32_t>(body.size())));
  message.append_range(body);
  return message;
}

Bytes framed_cbor(const Json& json) {
  const std::vector<std::uint8_t> body = Json::to_cbor(json);
  return framed(std::as_bytes(std::span(body)));
}

template <typename Convert>
auto decode(std::span<const std::byte> message, const Convert& convert) {
  try {
    const auto* first = reinterpret_cast<const std::uint8_t*>(message.data());
    return convert(Json::from_cbor(first, first + message.size()));
  } catch (const Json::exception& error) {
    refuse_message(error.what());
  }
}

}  // namespace

Bytes encode(const Request& request) { return framed_cbor(request); }

Bytes encode(const Reply& reply) {
  return framed_cbor(reply.failure ? Json{{"failure", *reply.failure}} : Json{{"timing", reply.timing}});
}

Bytes sign_of_life() { return framed({}); }

Request decode_request(std::span<const std::byte> message) {
  return decode(message, [](const Json& json) { return json.get<Request>(); });
}

Reply decode_reply(std::span<const std::byte> message) {
  return decode(message, [](const Json& json) {
    return json.contains("failure") ? Reply{.failure = json["failure"].get<Failure>()}
                                    : Reply{.timing = json.at("timing").get<Timing>()};
  });
}

std::optional<Bytes> read_message(const std::function<bool(std::span<std::byte>)>& read) {
  Prefix prefix{};
  if (!read(prefix)) return std::nullopt;
  const auto length = std::bit_cast<std::uint32_t>(prefix);
  if (length > kLongestMessage) refuse_message(concat("it claims to have ", length, " bytes"));
  Bytes message(length);
  if (!read(message)) return std::nullopt;
  return message;
}

}  // namespace tilewright
