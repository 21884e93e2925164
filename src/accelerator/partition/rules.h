// The operators that an accelerator runs. The partitioner and the documented list both come from one table.
#pragma once

#include <span>
#include <string_view>

#include "accelerator/partition/lowering.h"

namespace tilewright::accelerator {

enum class Work : std::uint8_t {
  kProducts,     // Pays for moving its tensors to the accelerator.
  kLight,        // Pays only next to other layers.
  kElementwise,  // The same, and it may be a part of a lookup table.
  kTable,        // It can only be a part of a lookup table.
  kNormalising,  // Like kLight, on hardware with a normaliser.
  kView,         // Free, if its input is on the accelerator.
};

struct Rule {
  std::string_view op_types;  // With spaces between them.
  Work work;
  std::size_t variable_inputs;  // Those after them must be constant.
  void (*lower)(Lowering& lowering, const ModelNode& node);
  std::string_view how;
};

std::span<const Rule> rules();
// Null if there is none.
const Rule* rule_for(const ModelNode& node);

// Why a node cannot be offloaded, whatever its neighbours are.
std::optional<Refusal> objection_to(const ModelNode& node, const Network& network, const OffloadOptions& options);

Refusal no_table_for(const ModelNode& node, const emulator::Hardware& hardware);

// Throws InputError for an entry that matches no node.
void check_filters(const Network& network, const OffloadOptions& options);

// In products.cpp.
void lower_convolution(Lowering& lowering, const ModelNode& node);
void lower_transposed_convolution(Lowering& lowering, const ModelNode& node);
void lower_matrix_product(Lowering& lowering, const ModelNode& node);
void lower_average_pool(Lowering& lowering, const ModelNode& node);
void lower_affine(Lowering& lowering, const ModelNode& node);

// In matrices.cpp.
void multiply_activations(Lowering& lowering, const ModelNode& node);
// A Gemm's operand, or one of a MatMul. Its last axis is contiguous, unless it may lie transposed, already does, and
// the hardware has a transposer.
Image read_matrix(Lowering& lowering, TensorId id, bool transposes, bool may_lie_transposed);
// For a pointwise layer whose input is such a matrix.
void transpose_input_if_needed(Layer& layer, const Image& input);

// In mixing.cpp.
void lower_global_average(Lowering& lowering, const ModelNode& node);
void lower_resize(Lowering& lowering, const ModelNode& node);

// In copies.cpp.
void lower_view(Lowering& lowering, const ModelNode& node);
void lower_quantise(Lowering& lowering, const ModelNode& node);
void lower_elementwise(Lowering& lowering, const ModelNode& node);
void lower_concat(Lowering& lowering, const ModelNode& node);
void lower_pad(Lowering& lowering, const ModelNode& node);
void lower_max_pool(Lowering& lowering, const ModelNode& node);

// In attention.cpp. Here and below, a bool says whether the node was the function's to lower.
void lower_softmax(Lowering& lowering, const ModelNode& node);
bool lower_masked_softmax(Lowering& lowering, const ModelNode& add);
// If `matrix` is a softmax that is too coarse: two images whose sum is more exact. They are made for `product`.
std::optional<std::array<Image, 2>> split_probabilities(Lowering& lowering, TensorId id, const Image& matrix,
                                                        TensorId product);

// Lowers the product of such parts and `values`, which `multiply` forms for one part.
void average_by_parts(Lowering& lowering, const ModelNode& node, const std::array<Image, 2>& parts,
                      const Quantisation& values, const AxisOrder& order,
                      const std::function<void(const Image&, const Image&, const Epilogue&)>& multiply);

// In transformers.cpp.
void lower_layer_norm(Lowering& lowering, const ModelNode& node);
bool lower_written_out_norm(Lowering& lowering, const ModelNode& mean);
bool lower_beside_normaliser(Lowering& lowering, const ModelNode& node);

// In side_inputs.cpp.
// A constant in the place of an activation, as a class token is. Refuses it unless the hardware has a normaliser.
Image read_constant(Lowering& lowering, TensorId id, int innermost);
// Whether an Add's constant has a row for each position, and is worth reading like an activation.
bool adds_embeddings(const Lowering& lowering, const ModelNode& sum);
// A mask as int32 multiples of `unit`, repeated to `dims`.
Image read_mask(Lowering& lowering, TensorId mask, const Dims& dims, int axis, double unit);
// Refuses an Add that might round an attention mask to 8 bits.
void refuse_masks(const Lowering& lowering, const ModelNode& sum);

// Shared by the rules.

inline constexpr std::int64_t kMostLayersPerNode = 256;

// The batch, row and column axes of an image of rank 3 or 4.
std::array<int, 3> pixel_axes(const Image& image);
// Refuses any other rank.
Image read_image(Lowering& lowering, TensorId id);
// A layer that makes each pixel of `output` from the same one of `input`, which differ in their channels alone.
Draft pointwise(Lowering& lowering, const Image& input, const Image& output, int channel_axis,
                const std::optional<Image>& addend = {});
// For a tensor of the shape `own` that is broadcast to `dims`: its axis for their contiguous one, and its image there.
int repeated_innermost(const Dims& own, const Dims& dims, int innermost);
Image repeated(Image image, const Dims& dims);
// Copies with the epilogue, which must not pool.
void copy(Lowering& lowering, const Image& from, const Image& to, int channel_axis, const Epilogue& epilogue);
void add_images(Lowering& lowering, const Image& a, const Image& b, bool subtracts, const Image& to, int channel_axis,
                const Epilogue& epilogue);
// The epilogue of a layer that fuses nothing.
Epilogue plain_store(TensorId result, const Quantisation& quantisation);
// If the node pads only rows and columns, with zeros: the padding before each. Else refuses.
std::pair<std::int64_t, std::int64_t> zero_padding_of(const Network& network, const ModelNode& pad);
// Sets the value with which the draft's input is padded.
void pad_with(Lowering& lowering, Draft& draft, double element);

}  // namespace tilewright::accelerator
