#include "accelerator/partition/layer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "graph/workload.h"
#include "support/hash.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::string to_text(const LayerAxis& axis) {
  return join(std::array{axis.input, axis.output, axis.taps, axis.stride, axis.dilation, axis.before}, ",");
}

std::string to_text(const Strides& strides) {
  return join(std::array{strides.group, strides.batch, strides.row, strides.column, strides.skew}, ",");
}

std::vector<Strides*> images_of(Layer& layer) {
  std::vector<Strides*> images{&layer.input, &layer.output};
  if (layer.addend) images.push_back(&*layer.addend);
  return images;
}

// Coalesces an outer axis with the columns, if every image's strides allow it. Returns the axis's remaining extent.
std::int64_t fold_into_columns(Layer& layer, std::int64_t extent, std::int64_t Strides::* stride) {
  const std::vector<Strides*> images = images_of(layer);
  if (layer.columns.output == 1) {
    for (Strides* image : images) image->column = image->*stride;
  }
  const auto continues = [&](const Strides* image) { return image->*stride == layer.columns.output * image->column; };
  if (!std::ranges::all_of(images, continues)) return extent;
  layer.columns = LayerAxis::plain(layer.columns.output * extent);
  return 1;
}

}  // namespace

bool Layer::is_pointwise() const {
  return !pool && rows == LayerAxis::plain(rows.input) && columns == LayerAxis::plain(columns.input);
}

std::int64_t Layer::depth(const emulator::Hardware& hardware) const {
  return kind == LayerKind::kDense ? inputs : kind == LayerKind::kDiagonal ? std::min(inputs, hardware.dim) : 0;
}

std::int64_t Layer::channels_per_scale(const emulator::Hardware& hardware) const {
  return scaling == Scaling::kPerLine ? line_channels(hardware) : scaling == Scaling::kPerBlock ? hardware.dim : 0;
}

Layer simplified(Layer layer) {
  if (layer.is_pointwise() && !layer.transposes_input) {
    layer.rows = LayerAxis::plain(fold_into_columns(layer, layer.rows.output, &Strides::row));
    layer.batch = fold_into_columns(layer, layer.batch, &Strides::batch);
  }
  for (Strides* image : images_of(layer)) {
    if (layer.groups == 1) image->group = layer.weights.group = 0;
    if (layer.batch == 1) image->batch = 0;
    if (layer.rows.input == 1 && layer.rows.output == 1) image->row = 0;
  }
  layer.pads_with_value = layer.pads_with_value && (layer.rows.is_padded() || layer.columns.is_padded());
  return layer;
}

std::string to_text(const Layer& layer) {
  constexpr std::array kKinds{"dense", "diagonal", "copy"};
  constexpr std::array kScalings{"", " line-scales", " block-scales", " channel-scales"};
  constexpr std::array kFunctions{"", " gelu", " softmax", " layer-norm"};
  return concat(kKinds[std::to_underlying(layer.kind)], " groups=", layer.groups, " batch=", layer.batch,
                " rows=", to_text(layer.rows), " columns=", to_text(layer.columns), " channels=", layer.inputs, ",",
                layer.outputs, " input=", to_text(layer.input), " weights=", to_text(layer.weights),
                " output=", to_text(layer.output), layer.addend ? " addend=" + to_text(*layer.addend) : "",
                layer.pool ? concat(" pool=", to_text(layer.pool->rows), ",", to_text(layer.pool->columns)) : "",
                kScalings[std::to_underlying(layer.scaling)], layer.has_bias ? " bias" : "",
                layer.has_table ? " table" : "", layer.pads_with_value ? " padding-value" : "",
                layer.is_paired ? " paired" : "", layer.stores_sums ? " stores-sums" : "",
                layer.adds_sums ? " adds-sums" : "", kFunctions[std::to_underlying(layer.function)],
                layer.transposes_input ? " transposed-input" : "",
                layer.transposes_weights ? " transposed-weights" : "");
}

// The workload's stand-in task has the layer's loops and operands, which trial budgets and similarity search read.
Workload workload_of(const Layer& l) {
  const std::int64_t images = l.groups * l.batch;
  const std::int64_t depth = l.kind == LayerKind::kDense ? l.inputs : 1;
  const Shape shape{images, l.rows.output, l.columns.output, l.outputs};
  const Exprs i = axes_of(shape);
  const Exprs r{axis("r0", l.rows.taps), axis("r1", l.columns.taps), axis("r2", depth)};
  const Expr element = load(DType::kFloat32, 0, {i[0], i[1] + r[0], i[2] + r[1], r[2]});
  const Expr body =
      l.kind == LayerKind::kCopy ? element : sum(r, element * load(DType::kFloat32, 1, {r[0], r[1], r[2], i[3]}));
  Task outline{.inputs = {{{DType::kFloat32, {images, l.rows.input, l.columns.input, l.inputs}}},
                          {{DType::kFloat32, {l.rows.taps, l.columns.taps, depth, l.outputs}}}},
               .stages = {{shape, body}}};
  return {.task = std::make_shared<Task>(std::move(outline)),
          .task_key = to_hex(hash_text(to_text(l))),
          .layouts = {Layout{}}};
}

}  // namespace tilewright
