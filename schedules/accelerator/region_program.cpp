#include "schedules/accelerator/region_program.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <utility>

#include "accelerator/partition/overlap.h"
#include "runtime/os/parallel.h"
#include "schedules/accelerator/emitter.h"
#include "schedules/accelerator/seam.h"
#include "support/text.h"

namespace tilewright {

using namespace accelerator;

RegionProgram::RegionProgram(std::span<const ScheduledLayer> layers, emulator::Hardware hardware)
    : hardware_(std::move(hardware)), is_joined_(layers.size()) {
  for (const ScheduledLayer& given : layers) {
    own_tilings_.push_back(to_tiling(given.schedule, hardware_).value());
    layers_.push_back({given.layer, given.operands, own_tilings_.back()});
  }
  join_neighbours();
  keep_results(layers);
}

// A network repeats its blocks, so equal pairs of layers are tried once. A layer joins one neighbour at most, and the
// pairs that save most go first.
void RegionProgram::join_neighbours() {
  struct Pair {
    std::vector<std::size_t> seconds;
    std::optional<Joint> joint;
  };
  std::vector<Pair> pairs;
  std::map<std::string, std::size_t> positions;
  for (std::size_t i = 1; i < layers_.size(); ++i) {
    const Layer& first = *layers_[i - 1].layer;
    const Layer& second = *layers_[i].layer;
    if (!may_join(first, second)) continue;
    const auto [known, is_new] = positions.emplace(concat(to_text(first), " + ", to_text(second)), pairs.size());
    (is_new ? pairs.emplace_back() : pairs[known->second]).seconds.push_back(i);
  }
  parallel_for(pairs.size(), [&](std::size_t i) {
    const std::size_t second = pairs[i].seconds.front();
    pairs[i].joint = join(layers_[second - 1], layers_[second], hardware_);
  });
  std::erase_if(pairs, [](const Pair& pair) { return !pair.joint; });
  std::ranges::stable_sort(pairs, std::greater{}, [](const Pair& pair) { return pair.joint->saved_cycles; });
  for (const auto& [seconds, joint] : pairs) {
    for (const std::size_t second : seconds) {
      if (is_joined(second - 1) || is_joined(second + 1)) continue;
      layers_[second - 1].tiling = joint->first;
      layers_[second].tiling = joint->second;
      is_joined_[second] = true;
    }
  }
}

TilePlan RegionProgram::plan_of(std::size_t layer) const {
  return {*layers_[layer].layer, layers_[layer].tiling, hardware_};
}

// As when the queries, keys and values of attention are made from one tensor.
bool RegionProgram::finds_input_loaded(std::size_t layer) const {
  if (layer == 0 || is_joined(layer - 1) || is_joined(layer) || is_joined(layer + 1)) return false;
  const TiledLayer& before = layers_[layer - 1];
  const TiledLayer& now = layers_[layer];
  const auto source = [](const Operands& of) { return std::tuple(of.input, of.input_scale, of.padding); };
  return now.layer->kind == LayerKind::kDense && source(*now.operands) == source(*before.operands) &&
         to_text(*now.layer) == to_text(*before.layer) && to_schedule(now.tiling) == to_schedule(before.tiling) &&
         plan_of(layer).holds_whole_input();
}

void RegionProgram::emit_part(std::size_t layer, emulator::Sink& sink) const {
  if (is_joined(layer)) return;
  std::optional<LooseEnds> before;
  if (layer > 0) {
    const std::int64_t first_row = is_joined(layer - 1) ? plan_of(layer - 2).free_rows().begin : 0;
    before = loose_ends_of(plan_of(layer - 1), *layers_[layer - 1].operands, first_row);
    // A stride may pass over some of a resident input's padding.
    if (const auto& input = layers_[layer - 1].residents.input) before->unread_rows.push_back(input->rows());
  }
  Seam seam(std::move(before), hardware_, sink);
  const bool has_second = is_joined(layer + 1);
  if (has_second) {
    emit_joined(layers_[layer], layers_[layer + 1], hardware_, seam);
  } else {
    emit_layer(plan_of(layer), *layers_[layer].operands, seam,
               finds_input_loaded(layer) ? Input::kLoaded : Input::kInMemory, layers_[layer].residents);
  }
  seam.finish(/*ends_region=*/layer + (has_second ? 2 : 1) == layers_.size());
}

void RegionProgram::emit(emulator::Sink& sink) const {
  for (std::size_t layer = 0; layer < layers_.size(); ++layer) emit_part(layer, sink);
}

}  // namespace tilewright
