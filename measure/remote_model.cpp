#include "measure/remote_model.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "support/error.h"
#include "support/hash.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::size_t kPieceBytes = 1 << 20;

Reply ask(WorkerProcess& worker, const Order& order) {
  Reply reply = worker.ask(encode(order));
  if (reply.failure)
    throw InputError({Term::kWorker, concat("the worker failed with the whole model: ", reply.failure->cause)});
  return reply;
}

std::uint64_t hash_of(const NamedArrays& arrays) {
  std::uint64_t hash = 1;
  for (const auto& [name, array] : arrays) {
    hash = hash_text(concat(name_of(array.type()), join(array.dims(), ","), " ", name), hash);
    if (array.type() != DType::kString) {
      hash = hash_bytes(array.bytes(), hash);
      continue;
    }
    for (const std::string& text : array.elements<std::string>()) hash = hash_text(text, hash);
  }
  return hash;
}

}  // namespace

RemoteModel::RemoteModel(std::shared_ptr<Runner> workers, ModelStart start, std::span<const std::byte> weights,
                         std::shared_ptr<const void> owner)
    : workers_(std::move(workers)), start_(std::move(start)), weights_(weights), owner_(std::move(owner)) {
  static std::atomic<std::uint64_t> count = 0;
  start_.model = ++count;
  start_.weight_bytes = std::ssize(weights);
}

void RemoteModel::send_to(WorkerProcess& worker) const {
  std::erase_if(worker.models, [&](const auto& held) {
    if (!held.second.expired()) return false;
    ask(worker, ModelEnd{held.first});
    return true;
  });
  ask(worker, start_);
  for (std::size_t offset = 0; offset < weights_.size(); offset += kPieceBytes) {
    const auto piece = weights_.subspan(offset, std::min(kPieceBytes, weights_.size() - offset));
    ask(worker, ModelWeights{start_.model, static_cast<std::int64_t>(offset), {piece.begin(), piece.end()}});
  }
  worker.models.emplace(start_.model, owner_);
}

CallResult RemoteModel::call(const NamedArrays& inputs, const CallKind& kind) const {
  const std::uint64_t hash = hash_of(inputs);
  Reply reply;
  workers_->converse([&](WorkerProcess& worker) {
    if (!worker.models.contains(start_.model)) send_to(worker);
    const bool has_inputs = std::exchange(worker.inputs, hash) == hash;
    reply = ask(worker, ModelCall{start_.model, has_inputs ? std::nullopt : std::optional(inputs), kind});
  });
  if (!reply.refusal.empty()) throw InputError({.cause = reply.refusal});
  return std::move(reply.call);
}

Peaks measure_peaks(const CpuTarget& target, const std::set<std::string>& factors, Runner& workers) {
  Peaks peaks;
  workers.converse([&](WorkerProcess& worker) { peaks = ask(worker, PeaksOrder{target, factors}).peaks; });
  return peaks;
}

}  // namespace tilewright
