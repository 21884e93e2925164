#include "schedules/accelerator/resident.h"

#include <algorithm>
#include <ranges>

#include "support/arithmetic.h"

namespace tilewright::accelerator {
namespace {

std::int64_t padded_extent(const LayerAxis& axis) {
  return std::max<std::int64_t>(axis.before, 0) +
         std::max(axis.input, axis.position(axis.output - 1, axis.taps - 1) + 1);
}

// Each (group, image, row, column, block).
auto all_blocks(const Layer& layer, std::int64_t rows, std::int64_t columns, std::int64_t blocks) {
  const auto upto = [](std::int64_t count) { return std::views::iota(std::int64_t{0}, count); };
  return std::views::cartesian_product(upto(layer.groups), upto(layer.batch), upto(rows), upto(columns), upto(blocks));
}

// Whether nothing happens to the input between memory and the array that only a load can do.
bool multiplies_input_as_it_is(const Layer& layer, const Operands& operands) {
  return layer.kind != LayerKind::kCopy && !layer.is_paired && !layer.transposes_input &&
         (layer.function == StoreFunction::kNone || operands.input_scale == 1);
}

}  // namespace

Resident::Resident(const Layer& reader, std::int64_t dim)
    : reader_(&reader),
      blocks_(ceil_div(channels(), dim)),
      top_(std::max<std::int64_t>(reader.rows.before, 0)),
      left_(std::max<std::int64_t>(reader.columns.before, 0)),
      height_(padded_extent(reader.rows)),
      width_(padded_extent(reader.columns)) {}

std::optional<Resident> Resident::between(const Layer& writer, const Operands& written, const Layer& reader,
                                          const Operands& read, const Hardware& hardware) {
  if (writer.pool || writer.stores_sums || written.output != read.input || !multiplies_input_as_it_is(reader, read))
    return std::nullopt;
  const std::int64_t dim = hardware.dim;
  Resident resident(reader, dim);
  if (resident.size() >= hardware.scratchpad_rows() ||
      std::max(resident.plane_rows(), reader.columns.stride) > kLongestStride) {
    return std::nullopt;
  }

  // The two may see the tensor in different shapes, so their blocks are matched by their places in memory.
  std::unordered_map<std::int64_t, std::int64_t> unwritten_lanes;
  for (const auto [g, n, y, x, block] : all_blocks(reader, reader.rows.input, reader.columns.input, resident.blocks_)) {
    const std::int64_t offset = reader.input.at(g, n, y, x) + block * dim;
    if (!unwritten_lanes.emplace(offset, std::min(dim, resident.channels() - block * dim)).second) return std::nullopt;
    resident.rows_by_offset_[offset] = resident.plane_row(g, block) + resident.pixel(n, y, x);
  }
  for (const auto [g, n, y, x, block] :
       all_blocks(writer, writer.rows.output, writer.columns.output, ceil_div(writer.outputs, dim))) {
    const auto match = unwritten_lanes.extract(writer.output.at(g, n, y, x) + block * dim);
    if (!match || match.mapped() != std::min(dim, writer.outputs - block * dim)) return std::nullopt;
  }
  if (!unwritten_lanes.empty()) return std::nullopt;
  return resident;
}

bool Resident::suits(const TilePlan& reader) {
  return reader.tiling.packed == 0 &&
         (reader.trips[kInputs] == 1 || reader.tiling.sizes[kInputs] % reader.hardware.dim == 0);
}

std::vector<RowSpan> Resident::padding() const {
  std::vector<RowSpan> spans;
  std::int64_t begin = 0;
  for (std::int64_t n = 0; n < reader_->batch; ++n) {
    for (std::int64_t y = 0; y < reader_->rows.input; ++y) {
      if (begin < pixel(n, y, 0)) spans.push_back({begin, pixel(n, y, 0)});
      begin = pixel(n, y, reader_->columns.input);
    }
  }
  if (begin < plane_rows()) spans.push_back({begin, plane_rows()});
  return spans;
}

}  // namespace tilewright::accelerator
