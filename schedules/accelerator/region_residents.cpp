// Chooses which results of a region stay in the scratchpad, and where.
#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <string>

#include "accelerator/emulator/features.h"
#include "accelerator/emulator/timing.h"
#include "runtime/os/parallel.h"
#include "schedules/accelerator/region_program.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright {

using namespace accelerator;

namespace {

bool overlap(RowSpan a, RowSpan b) { return a.begin < b.end && b.begin < a.end; }

// The lowest place for `size` rows, since the weights are at the top and should have their bank to themselves.
std::optional<std::int64_t> first_fit(std::vector<RowSpan> taken, std::int64_t size, std::int64_t total) {
  std::ranges::sort(taken, {}, &RowSpan::begin);
  std::int64_t row = 0;
  for (const RowSpan span : taken) {
    if (overlap(span, {row, row + size})) row = span.end;
  }
  return row + size <= total ? std::optional(row) : std::nullopt;
}

// All that a choice depends on, but for addresses.
std::string situation(const TiledLayer& layer, bool is_joined) {
  const RowSpan input = layer.residents.input ? layer.residents.input->rows() : RowSpan{};
  return concat(to_text(*layer.layer), to_text(to_schedule(layer.tiling)), is_joined, " ", input.begin, " ", input.end,
                ";");
}

}  // namespace

// Results are tried in order, each with the layers around it. A network repeats its blocks, so equal situations are
// timed once. Those timings start with an empty cache, so the whole region has the last word.
void RegionProgram::keep_results(std::span<const ScheduledLayer> layers) {
  if (!emulator::stores_to_scratchpad(hardware_)) return;
  const RegionProgram through_memory = *this;
  std::map<std::string, std::optional<Rooms>> choices;
  bool keeps_any = false;
  for (std::size_t writer = 0; writer + 1 < layers.size(); ++writer) {
    if (!layers[writer].only_feeds_next) continue;
    const std::optional<Resident> result =
        Resident::between(*layers[writer].layer, *layers[writer].operands, *layers[writer + 1].layer,
                          *layers[writer + 1].operands, hardware_);
    if (!result) continue;
    std::string key;
    for (std::size_t i = first_beside(writer); i <= last_beside(writer + 1); ++i)
      key += situation(layers_[i], is_joined(i));
    const auto [choice, is_new] = choices.try_emplace(concat(key, is_joined(writer)));
    if (is_new) choice->second = fastest_rooms(writer, *result);
    const std::optional<Rooms> rooms = choice->second;
    if (std::optional<RegionProgram> next = rooms ? keeping(writer, *result, *rooms) : std::nullopt) {
      *this = std::move(*next);
      keeps_any = true;
    }
  }
  if (!keeps_any) return;
  std::array<std::int64_t, 2> counts{};
  parallel_for(2, [&](std::size_t i) { counts[i] = (i == 0 ? through_memory : *this).cycles(0, layers.size() - 1); });
  saved_by_residents_ = counts[0] - counts[1];
  if (saved_by_residents_ <= 0) *this = through_memory;
}

// Times the first few ways that fit, from those that change least. Nothing if memory is as fast.
std::optional<RegionProgram::Rooms> RegionProgram::fastest_rooms(std::size_t writer, const Resident& result) const {
  using enum Room;
  constexpr std::size_t kMostTimed = 4;
  constexpr auto kWays = std::to_array<Rooms>({{kAsItIs, kAsItIs},
                                               {kAlone, kAsItIs},
                                               {kAsItIs, kAlone},
                                               {kAlone, kAlone},
                                               {kSlim, kAsItIs},
                                               {kAsItIs, kSlim},
                                               {kSlim, kAlone},
                                               {kAlone, kSlim},
                                               {kSlim, kSlim}});
  std::vector<std::optional<Rooms>> ways{std::nullopt};
  std::vector<RegionProgram> programs{*this};
  for (const Rooms& rooms : kWays) {
    std::optional<RegionProgram> program = ways.size() <= kMostTimed ? keeping(writer, result, rooms) : std::nullopt;
    if (!program) continue;
    ways.emplace_back(rooms);
    programs.push_back(std::move(*program));
  }
  if (ways.size() == 1) return std::nullopt;
  std::vector<std::int64_t> counts(ways.size());
  parallel_for(ways.size(),
               [&](std::size_t i) { counts[i] = programs[i].cycles(first_beside(writer), last_beside(writer + 1)); });
  return ways[std::ranges::min_element(counts) - counts.begin()];
}

// This program with one more resident result, or nothing if that does not fit.
std::optional<RegionProgram> RegionProgram::keeping(std::size_t writer, Resident result, Rooms rooms) const {
  const std::size_t reader = writer + 1;
  if (is_joined(reader) && (rooms.first == Room::kAsItIs || rooms.second == Room::kAsItIs)) return std::nullopt;
  RegionProgram program = *this;
  program.make_room(writer, rooms.first);
  program.make_room(reader, rooms.second);
  if (!Resident::suits(program.plan_of(reader))) return std::nullopt;

  // The reader needs no buffers for its input now, wherever that will be.
  const auto resident = std::make_shared<Resident>(std::move(result));
  resident->move_to(hardware_.scratchpad_rows());
  program.layers_[reader].residents.input = resident;
  std::optional<std::vector<RowSpan>> taken = program.rows_in_use(writer);
  const std::optional<std::vector<RowSpan>> by_reader = program.rows_in_use(reader);
  if (!taken || !by_reader || !program.rows_in_use(first_beside(writer))) return std::nullopt;
  taken->append_range(*by_reader);
  const std::optional<std::int64_t> row = first_fit(*taken, resident->size(), hardware_.scratchpad_rows());
  if (!row) return std::nullopt;
  resident->move_to(*row);
  program.layers_[writer].residents.output = resident;
  return program;
}

void RegionProgram::make_room(std::size_t layer, Room room) {
  if (room == Room::kAsItIs) return;
  const std::size_t first = first_beside(layer);
  const std::size_t last = last_beside(layer);
  if (first != last) {
    is_joined_[last] = false;
    for (const std::size_t freed : {first, last}) layers_[freed].tiling = own_tilings_[freed];
  }
  Tiling& tiling = layers_[layer].tiling;
  tiling.banks_apart = 1;
  if (room != Room::kSlim) return;
  for (std::int64_t* keep : {&tiling.keep_input, &tiling.keep_weights})
    *keep = std::min<std::int64_t>(*keep, kKeepTile);
}

// While a layer runs, with the one that it is joined to. Nothing if their tilings no longer go with their resident
// input.
std::optional<std::vector<RowSpan>> RegionProgram::rows_in_use(std::size_t layer) const {
  const std::size_t first = first_beside(layer);
  const TilePlan plan = plan_of(first);
  if (!plan.misfit().empty()) return std::nullopt;
  const std::shared_ptr<const Resident>& input = layers_[first].residents.input;
  std::vector<RowSpan> spans;
  for (std::int64_t slot = 0; slot < plan.weights.count; ++slot)
    spans.push_back({plan.weight_row(slot), plan.weight_row(slot) + plan.weights.rows});
  for (std::int64_t slot = 0; slot < plan.input.count && !input; ++slot)
    spans.push_back({plan.input_row(slot), plan.input_row(slot) + plan.input.rows});
  if (is_joined(first + 1)) spans.append_range(rows_beside(plan, plan_of(first + 1)));
  if (!input) return spans;
  if (!Resident::suits(plan) || std::ranges::any_of(spans, [&](RowSpan span) { return overlap(span, input->rows()); }))
    return std::nullopt;
  spans.push_back(input->rows());
  return spans;
}

std::int64_t RegionProgram::cycles(std::size_t first, std::size_t last) const {
  emulator::TimingEngine engine(hardware_);
  for (std::size_t layer = first; layer <= last; ++layer) emit_part(layer, engine);
  if (const auto& fault = engine.fault()) throw InternalError(emulator::to_text(*fault));
  return engine.cycles();
}

}  // namespace tilewright
