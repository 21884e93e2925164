// Fourier transforms. A signal's last axis holds its real and any imaginary part.
#include <numbers>

#include "frontend/operators/calls.h"
#include "frontend/operators/table.h"
#include "frontend/operators/tensors.h"

namespace tilewright::frontend {
namespace {

struct Transform {
  Expr length;   // The period.
  Expr samples;  // How many are read. The rest count as zeros.
  Expr sample_parts;
  bool is_inverse = false;
  bool is_one_sided = false;

  // Then the input is half of a symmetric spectrum, and the result is real.
  bool restores_real() const { return is_inverse && is_one_sided; }
  Expr results() const { return is_one_sided && !is_inverse ? floor_div(length, 2) + 1 : length; }
  Expr result_parts() const { return restores_real() ? 1 : 2; }
};

// The DFT matrix, indexed by [result, real or imaginary, sample, real or imaginary].
Tensor basis_of(const Node& node, const Transform& transform, DType type) {
  const Expr& length = transform.length;
  // The twiddle factors, each as the 2 x 2 real matrix of a complex multiplication.
  const Tensor rotations = node.compute({length, 2, 2}, [&](const Exprs& i) {
    const Expr period = cast(DType::kFloat64, length);
    const Expr angle = cast(DType::kFloat64, i[0]) * (transform.is_inverse ? 2 : -2) * std::numbers::pi / period;
    // sin(pi) and cos(pi / 2) must be exactly 0, since models take a complex angle from the imaginary part's sign.
    const Expr quarters = floor_mod(4 * i[0], 2 * length);
    const Expr sine = select(eq(quarters, 0), 0, math(MathFunction::kSin, angle));
    const Expr cosine = select(eq(quarters, length), 0, math(MathFunction::kCos, angle));
    const Expr entry = select(eq(i[1], i[2]), cosine, select(eq(i[1], 1), sine, -sine));
    return cast(type, transform.is_inverse ? entry / period : entry);
  });
  return node.compute({transform.results(), transform.result_parts(), transform.samples, transform.sample_parts},
                      [&](const Exprs& i) {
                        const Expr entry = rotations({floor_mod(i[0] * i[2], length), i[1], i[3]});
                        const Expr has_mirror = Expr(transform.restores_real()) && 0 < i[2] && 2 * i[2] < length;
                        return select(has_mirror, entry * 2, entry);
                      });
}

Tensor transformed(const Node& node, const Tensor& x, int axis, const Transform& transform) {
  const int last = x.rank() - 1;
  node.require(eq(x.extent(last), 1) || eq(x.extent(last), 2), "the last extent of ", x,
               " must be 1 (real) or 2 (complex)");
  const Shape shape = replaced(replaced(x.shape, axis, transform.results()), last, transform.result_parts());
  // A GEMM fills its vectors, so it beats an FFT until the matrix is some 512 numbers square.
  constexpr std::int64_t kLargestMatrix = 550 * 550;
  const Expr entries = transform.results() * transform.result_parts() * transform.samples * transform.sample_parts;
  if (transform.length.op() != Op::kConstant || !(entries <= kLargestMatrix).is(1)) {
    return called(node, "fourier", {x, shape_tensor(node, joined({transform.length}, shape))},
                  {axis, transform.is_inverse}, {{x.type, shape}, {x.type, {node.builder().fresh_size()}}})[0];
  }
  const Tensor basis = basis_of(node, transform, x.type);
  return node.compute(shape, [&](const Exprs& i) {
    const Exprs r = reduction_axes({transform.samples, transform.sample_parts});
    return sum(r, x(replaced(replaced(i, axis, r[0]), last, r[1])) * basis({i[axis], i[last], r[0], r[1]}));
  });
}

Expr size_input(const Node& node, int input) {
  return size_of(node, cast(DType::kInt64, scalar_of(node, node.input(input))));
}

Tensor dft_along(const Node& node, const Tensor& x, int axis) {
  Transform transform{
      .sample_parts = x.shape.back(), .is_inverse = node.flag("inverse"), .is_one_sided = node.flag("onesided")};
  const Expr natural = transform.restores_real() ? 2 * (x.extent(axis) - 1) : x.extent(axis);
  transform.length = node.has_input(1) ? size_input(node, 1) : size_of(node, natural);
  transform.samples =
      min(x.extent(axis), transform.restores_real() ? floor_div(transform.length, 2) + 1 : transform.length);
  return transformed(node, x, axis, transform);
}

Tensor lower_dft(const Node& node) {
  const Tensor& x = node.input_of_rank(0, 2, Node::kAnyRank);
  const int last = x.rank() - 1;
  const Expr given =
      node.has_input(2) ? scalar_of(node, node.input(2)) : Expr(node.integer("axis", node.opset() < 20 ? 1 : -2));
  const Expr axis = from_front(given, x.rank());
  node.require(within(axis, last), "its axis is out of range for ", x);
  if (const auto known = axis.as_integer()) return dft_along(node, x, static_cast<int>(*known));

  // If the axis is known only at run time, the signal is reshaped to [before, axis, after].
  Shape folded{1, 1, 1};
  for (int d = 0; d < last; ++d) {
    const Exprs belongs{d < axis, eq(d, axis), axis < d};
    for (std::size_t group = 0; group < folded.size(); ++group)
      folded[group] = folded[group] * select(belongs[group], x.extent(d), 1);
  }
  const Tensor y = dft_along(node, reshaped(node, x, joined(shape_of(node, folded), {x.extent(last)})), 1);
  Shape shape;
  for (int d = 0; d < last; ++d) shape.push_back(size_of(node, select(eq(d, axis), y.extent(1), x.extent(d))));
  return reshaped(node, y, joined(shape, {y.extent(3)}));
}

Tensor lower_stft(const Node& node) {
  const Tensor& given = node.input_of_rank(0, 2, 3);
  const Tensor signal = given.rank() == 3 ? given : reshaped(node, given, joined(given.shape, {1}));
  const Expr step = size_input(node, 1);
  const std::optional<Tensor> window = node.optional_input(2);
  const Expr length = window              ? node.input_of_rank(2, 1).extent(0)
                      : node.has_input(3) ? size_input(node, 3)
                                          : signal.extent(1);
  if (node.has_input(3)) node.require(eq(length, size_input(node, 3)), "its window and its frame length differ");
  node.require(0 < step && length <= signal.extent(1), "the signal ", given,
               " needs a positive step and at least one whole frame");
  const Expr count = floor_div(signal.extent(1) - length, step) + 1;
  const Tensor frames = node.compute({signal.extent(0), count, length, signal.extent(2)}, [&](const Exprs& i) {
    const Expr sample = signal({i[0], i[1] * step + i[2], i[3]});
    return window ? sample * (*window)({i[2]}) : sample;
  });
  return transformed(node, frames, 2,
                     {.length = length,
                      .samples = length,
                      .sample_parts = signal.extent(2),
                      .is_one_sided = node.flag("onesided", true)});
}

DType output_type(const Node& node) {
  const DType type = node.element_type("output_datatype", DType::kFloat32);
  if (!is_float(type) && !is_integer(type)) node.fail("the attribute 'output_datatype' must be a numeric type");
  return type;
}

Tensor lower_hamming_window(const Node& node) {
  const bool has_coefficients = node.opset() >= 29;
  const float alpha = has_coefficients ? node.real("alpha", 0.54F) : 25.0F / 46;
  const float beta = has_coefficients ? node.real("beta", 0.46F) : 21.0F / 46;
  const Expr size = size_input(node, 0);
  const Expr period = cast(DType::kFloat64, node.flag("periodic", true) ? size : size - 1);
  return node.compute({size}, [&](const Exprs& i) {
    const Expr angle = cast(DType::kFloat64, i[0]) * (2 * std::numbers::pi) / period;
    return cast(output_type(node), alpha - math(MathFunction::kCos, angle) * beta);
  });
}

// Triangles whose corners are evenly spaced on the mel scale, then rounded down to frequency bins.
Tensor lower_mel_weight_matrix(const Node& node) {
  const DType type = output_type(node);
  const Expr bands = size_input(node, 0);
  const Expr length = size_input(node, 1);
  const auto real = [](const Expr& value) { return cast(DType::kFloat64, value); };
  const auto pitch = [&](int input) {
    return math(MathFunction::kLog1p, real(scalar_of(node, node.input(input))) / 700);
  };
  const Tensor corners = node.compute({bands + 2}, [&](const Exprs& i) {
    const Expr hertz = (exp(pitch(3) + real(i[0]) * (pitch(4) - pitch(3)) / real(bands + 2)) - 1) * 700;
    return unary(Op::kFloor, real(length + 1) * hertz / real(scalar_of(node, node.input(2))));
  });
  return node.compute({floor_div(length, 2) + 1, bands}, [&](const Exprs& i) {
    const Expr bin = real(i[0]);
    const Expr peak = corners({i[1] + 1});
    const Expr foot = select(bin < peak, corners({i[1]}), corners({i[1] + 2}));
    return cast(type, select(eq(bin, peak), 1, select(eq(foot, peak), 0, max((bin - foot) / (peak - foot), 0))));
  });
}

}  // namespace

void add_signal_operators(OperatorTable& table) {
  table.add("DFT", lower_dft);
  table.add("HammingWindow", lower_hamming_window, Halves::kKept);
  table.add("MelWeightMatrix", lower_mel_weight_matrix, Halves::kKept);
  table.add("STFT", lower_stft);
}

}  // namespace tilewright::frontend
