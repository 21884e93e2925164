// Operators that sample an image at data-dependent coordinates.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontend/operators/interpolation.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"
#include "frontend/operators/window.h"

namespace tilewright::frontend {
namespace {

// The floor, clamped to a range that exceeds any image and converts safely to an integer. NaN falls outside the image.
Expr floored(const Expr& coordinate) {
  constexpr double kFar = 1 << 30;
  return cast(DType::kInt64, unary(Op::kFloor, select(abs(coordinate) < kFar, coordinate, -kFar)));
}

// One of the pixels along an axis from which a sample is interpolated.
struct Neighbour {
  Expr index;
  Expr weight;
  Expr exists = true;
};

using Neighbours = std::vector<Neighbour>;

// An image to sample from. With many channels it has them last, so that a pixel is a few whole vectors.
class Image {
 public:
  Image(const Node& node, const Tensor& x) : type(x.type), pixels_(x) {
    constexpr std::int64_t kFewChannels = 8;
    if (x.extent(1)->bounds.max < kFewChannels) return;
    std::vector<int> order(x.rank());
    std::ranges::iota(order, 0);
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    pixels_ = transposed(node, x, order);
    has_channels_last_ = true;
  }

  Expr operator()(Exprs at) const {
    if (has_channels_last_) std::rotate(at.begin() + 1, at.begin() + 2, at.end());
    return pixels_(at);
  }

  DType type;

 private:
  Tensor pixels_;
  bool has_channels_last_ = false;
};

// Reduces the weighted pixels over the Cartesian product of the axes' neighbours.
Expr interpolated(const Image& x, const Exprs& leading, const std::vector<Neighbours>& axes, Op combiner = Op::kAdd) {
  Shape counts;
  for (const Neighbours& neighbours : axes) counts.emplace_back(neighbours.size());
  Expr total;
  for (std::int64_t corner = 0; corner < evaluate_size(product(counts), {}); ++corner) {
    Exprs at = leading;
    Expr weight = Expr::real(x.type, 1);
    Expr exists = true;
    for (std::size_t d = 0; const std::int64_t chosen : evaluate_sizes(unflatten_index(corner, counts), {})) {
      const Neighbour& neighbour = axes[d++][chosen];
      at.push_back(neighbour.index);
      weight = weight * cast(x.type, neighbour.weight);
      exists = exists && neighbour.exists;
    }
    const Expr term = select(exists, x(at), 0) * weight;
    total = corner == 0 ? term : binary(combiner, total, term);
  }
  return total;
}

Neighbours linear_neighbours(const Expr& coordinate, const Expr& extent) {
  const Expr low = floored(coordinate);
  const Expr fraction = coordinate - unary(Op::kFloor, coordinate);
  return {{low, 1 - fraction, within(low, extent)}, {low + 1, fraction, within(low + 1, extent)}};
}

Expr reflected(const Expr& coordinate, const Expr& low, const Expr& high) {
  const Expr period = 2 * (high - low);
  const Expr offset = abs(coordinate - low);
  const Expr folded = offset - unary(Op::kFloor, offset / period) * period;
  return select(period > 0, low + min(folded, period - folded), low);
}

struct GridOptions {
  std::string mode;
  std::string padding;
  bool aligns_corners = false;
};

Neighbours grid_neighbours(const GridOptions& options, const Expr& normalised, const Expr& extent) {
  const Expr size = cast(normalised.type(), extent);
  const Expr at = options.aligns_corners ? (normalised + 1) / 2 * (size - 1) : ((normalised + 1) * size - 1) / 2;
  const Expr margin = Expr::real(at.type(), options.aligns_corners ? 0 : 0.5);
  const auto neighbour = [&](Expr position, const Expr& weight) -> Neighbour {
    if (options.padding == "zeros") return {floored(position), weight, within(floored(position), extent)};
    if (options.padding == "reflection") position = reflected(position, -margin, size - 1 + margin) + 0.5;
    return {clamp(floored(min(position, size)), 0, extent - 1), weight};
  };
  if (options.mode == "nearest") {
    const Expr inside = options.padding == "reflection" ? reflected(at, -margin, size - 1 + margin) : at;
    return {neighbour(unary(Op::kRound, inside), 1)};
  }
  const int reach = options.mode.ends_with("cubic") ? 2 : 1;
  Neighbours neighbours;
  for (int tap = 1 - reach; tap <= reach; ++tap) {
    const Expr position = unary(Op::kFloor, at) + tap;
    neighbours.push_back(
        neighbour(position, reach == 2 ? cubic_weight(position - at, -0.75F) : linear_weight(position - at)));
  }
  return neighbours;
}

Tensor lower_grid_sample(const Node& node) {
  constexpr int kHighestRank = 6;  // The number of neighbours is exponential in it.
  const Tensor& given = node.input_of_rank(0, 3, kHighestRank);
  const Tensor grid = node.widened(node.input_of_rank(1, given.rank()));
  const int spatial = given.rank() - 2;
  const Shape places = part(grid.shape, 1, 1 + spatial);
  require_shape(node, grid, joined(joined({given.extent(0)}, places), {spatial}), "the grid");
  node.require(0 < product(part(given.shape, 2)), "cannot sample the empty image ", given);
  if (given.type == DType::kString) node.fail("cannot interpolate ", given);
  const GridOptions options{node.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"}),
                            node.choice("padding_mode", {"zeros", "border", "reflection"}), node.flag("align_corners")};
  const Tensor x = is_float(given.type) ? node.widened(given) : converted(node.builder(), given, DType::kFloat32);
  const Image image(node, x);
  const Tensor y = node.compute(joined(part(x.shape, 0, 2), places), [&](const Exprs& i) {
    std::vector<Neighbours> axes;
    axes.reserve(spatial);
    for (int d = 0; d < spatial; ++d) {
      axes.push_back(
          grid_neighbours(options, grid(joined(joined({i[0]}, part(i, 2)), {spatial - 1 - d})), x.extent(2 + d)));
    }
    return cast(is_half(given.type) ? x.type : given.type, interpolated(image, part(i, 0, 2), axes));
  });
  return node.rounded(y, given.type);
}

Tensor lower_affine_grid(const Node& node) {
  const Tensor& theta = node.input(0);
  const Shape size = shape_of(node, integers_of(node, node.input(1)));
  if (size.size() != 4 && size.size() != 5) node.fail("its size must have 4 or 5 numbers, but is ", bracketed(size));
  const int spatial = static_cast<int>(size.size()) - 2;
  require_shape(node, theta, {size[0], spatial, spatial + 1}, "theta");
  const bool aligns_corners = node.flag("align_corners");
  return node.compute(joined(joined({size[0]}, part(size, 2)), {spatial}), [&](const Exprs& i) {
    Expr total = theta({i[0], i.back(), spatial});
    for (int d = 0; d < spatial; ++d) {
      const Expr at = cast(theta.type, i[1 + d]);
      const Expr extent = cast(theta.type, size[2 + d]);
      const Expr normalised = (aligns_corners ? at * 2 / max(extent - 1, 1) : (at * 2 + 1) / extent) - 1;
      total = total + theta({i[0], i.back(), spatial - 1 - d}) * normalised;
    }
    return total;
  });
}

// An im2col that samples at the offset positions, then a GEMM.
Tensor lower_deform_conv(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 3, 5);
  const Tensor& weights = node.input(1);
  const Tensor& offsets = node.input(2);
  const std::optional<Tensor> bias = node.optional_input(3);
  const std::optional<Tensor> mask = node.optional_input(4);
  const std::int64_t groups = convolution_groups(node, x, weights, bias);
  const Shape kernel = part(weights.shape, 2);
  const Window window = sliding_window(node, part(x.shape, 2), kernel);
  const Shape places = each(window, &WindowAxis::output);
  const Expr taps = product(kernel);
  const std::int64_t offset_groups = node.integer("offset_group", 1);
  node.require(Expr(offset_groups > 0) && eq(floor_mod(x.extent(1), offset_groups), 0), "the channels of ", x,
               " do not divide into ", offset_groups, " offset groups");
  require_shape(node, offsets, joined({x.extent(0), offset_groups * taps * window.size()}, places), "the offset");
  if (mask) require_shape(node, *mask, joined({x.extent(0), offset_groups * taps}, places), "the mask");

  const Image image(node, x);
  const Tensor samples = node.compute(joined({x.extent(0), x.extent(1), taps}, places), [&](const Exprs& i) {
    const Expr shift = floor_div(i[1], floor_div(x.extent(1), offset_groups)) * taps + i[2];
    const Exprs regular = tap_of(window, part(i, 3), unflatten_index(i[2], kernel)).position;
    std::vector<Neighbours> axes;
    for (std::size_t d = 0; d < window.size(); ++d) {
      const Expr offset = offsets(joined({i[0], shift * window.size() + d}, part(i, 3)));
      axes.push_back(linear_neighbours(cast(x.type, regular[d]) + offset, window[d].input));
    }
    const Expr sample = interpolated(image, part(i, 0, 2), axes);
    return mask ? sample * (*mask)(joined({i[0], shift}, part(i, 3))) : sample;
  });
  return node.compute(joined({x.extent(0), weights.extent(0)}, places), [&](const Exprs& i) {
    const Exprs r = reduction_axes(part(weights.shape, 1));
    const Expr channel = floor_div(i[1], floor_div(weights.extent(0), groups)) * weights.extent(1) + r[0];
    const Expr sample = samples(joined({i[0], channel, flatten_index(part(r, 1), kernel)}, part(i, 2)));
    const Expr total = sum(r, sample * weights(joined({i[1]}, r)));
    return bias ? total + (*bias)({i[1]}) : total;
  });
}

// How the regions sample one axis of the image.
struct RegionSamples {
  Tensor counts;   // [region]: the samples in each of its bins.
  Tensor pixels;   // [region, bin, sample, neighbour]
  Tensor weights;  // The same. Zero for a sample outside the image or past the count.

  Neighbours at(const Expr& region, const Expr& bin, const Expr& sample, const Expr& extent) const {
    Neighbours neighbours;
    for (const int side : {0, 1}) {
      neighbours.push_back(
          {checked_index(pixels({region, bin, sample, side}), extent), weights({region, bin, sample, side})});
    }
    return neighbours;
  }
};

// `coordinate` is 0 for x and 1 for y.
RegionSamples region_samples(const Node& node, int coordinate, std::int64_t bins, const Expr& extent) {
  const Tensor& regions = node.input(1);
  const DType type = regions.type;
  const float scale = node.real("spatial_scale", 1);
  const std::int64_t ratio = node.integer("sampling_ratio", 0);
  const bool is_shifted = node.opset() >= 16 && node.choice("coordinate_transformation_mode",
                                                            {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const auto corner = [&](const Expr& region, int column) {
    return regions({region, column}) * scale - (is_shifted ? 0.5 : 0.0);
  };
  const auto bin_size = [&](const Expr& region) {
    const Expr size = corner(region, coordinate + 2) - corner(region, coordinate);
    return (is_shifted ? size : max(size, 1)) / bins;
  };
  const Tensor counts = node.compute({regions.extent(0)}, [&](const Exprs& i) {
    return ratio > 0 ? Expr(ratio) : max(floored(unary(Op::kCeil, bin_size(i[0]))), 0);
  });
  const Expr most =
      ratio > 0 ? Expr(ratio) : node.builder().as_size(max(reduced(node, Reducer::kMax, counts, {true})({0}), 1));

  const Shape shape{regions.extent(0), bins, most, 2};
  const auto unclamped = [&](const Exprs& i) {
    return corner(i[0], coordinate) + cast(type, i[1]) * bin_size(i[0]) +
           (cast(type, i[2]) + 0.5) * bin_size(i[0]) / cast(type, counts({i[0]}));
  };
  const auto position = [&](const Exprs& i) { return clamp(unclamped(i), 0, cast(type, extent - 1)); };
  const Tensor pixels =
      node.compute(shape, [&](const Exprs& i) { return clamp(floored(position(i)) + i[3], 0, extent - 1); });
  const Tensor weights = node.compute(shape, [&](const Exprs& i) {
    const Expr fraction = position(i) - unary(Op::kFloor, position(i));
    const Expr is_used = i[2] < counts({i[0]}) && -1 <= unclamped(i) && unclamped(i) <= cast(type, extent);
    return select(is_used, select(eq(i[3], 0), 1 - fraction, fraction), 0);
  });
  return {counts, pixels, weights};
}

Tensor lower_roi_align(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 4);
  const Expr& count = node.input_of_rank(1, 2).extent(0);
  const Tensor& images = node.input(2);
  require_shape(node, node.input(1), {count, 4}, "the list of regions");
  require_shape(node, images, {count}, "the list of batch indices");
  node.require(0 < product(replaced(x.shape, 1, 1)) || eq(count, 0), "cannot sample the empty image ", x);
  const bool averages = node.choice("mode", {"avg", "max"}) == "avg";
  const std::int64_t height = node.integer("output_height", 1);
  const std::int64_t width = node.integer("output_width", 1);
  const RegionSamples rows = region_samples(node, 1, height, x.extent(2));
  const RegionSamples columns = region_samples(node, 0, width, x.extent(3));
  const Image image(node, x);
  return node.compute({count, x.extent(1), height, width}, [&](const Exprs& i) {
    const Exprs r = reduction_axes({rows.pixels.extent(2), columns.pixels.extent(2)});
    const Expr sample =
        interpolated(image, {checked_index(images({i[0]}), x.extent(0)), i[1]},
                     {rows.at(i[0], i[2], r[0], x.extent(2)), columns.at(i[0], i[3], r[1], x.extent(3))},
                     averages ? Op::kAdd : Op::kMax);
    const Expr in_column = max(rows.counts({i[0]}), 1);
    const Expr in_row = max(columns.counts({i[0]}), 1);
    if (averages) return sum(r, sample) / cast(x.type, in_column * in_row);
    return reduce(Reducer::kMax, r, select(r[0] < in_column && r[1] < in_row, sample, -INFINITY));
  });
}

Tensor lower_max_roi_pool(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 4);
  const Tensor& regions = node.input_of_rank(1, 2);
  require_shape(node, regions, {regions.extent(0), 5}, "the list of regions");
  const Dims bins = per_spatial_axis(node, "pooled_shape", 2);
  const float scale = node.real("spatial_scale", 1);
  // Whether a pixel along axis `d` is in the bin of the result's element `i`.
  const auto is_in_bin = [&](const Exprs& i, int d, const Expr& pixel) {
    const auto corner = [&](int column) { return floored(regions({i[0], column}) * scale + 0.5); };
    const Expr start = corner(2 - d);
    const Expr size = cast(x.type, max(corner(4 - d) - start + 1, 1)) / bins[d];
    const Expr bin = cast(x.type, i[2 + d]);
    return start + floored(bin * size) <= pixel && pixel < start + floored(unary(Op::kCeil, (bin + 1) * size));
  };
  const Tensor peaks = node.compute({regions.extent(0), x.extent(1), bins[0], bins[1]}, [&](const Exprs& i) {
    const Exprs r = reduction_axes(part(x.shape, 2));
    const Expr image = checked_index(floored(regions({i[0], 0})), x.extent(0));
    return reduce(Reducer::kMax, r,
                  select(is_in_bin(i, 0, r[0]) && is_in_bin(i, 1, r[1]), x({image, i[1], r[0], r[1]}), -INFINITY));
  });
  return mapped(node, peaks, [](const Expr& peak) { return select(eq(peak, -INFINITY), 0, peak); });
}

}  // namespace

void add_sampling_operators(OperatorTable& table) {
  table.add("AffineGrid", lower_affine_grid);
  table.add("DeformConv", lower_deform_conv);
  table.add("GridSample", lower_grid_sample, Halves::kKept);
  table.add("MaxRoiPool", lower_max_roi_pool);
  table.add("RoiAlign", lower_roi_align);
}

}  // namespace tilewright::frontend
