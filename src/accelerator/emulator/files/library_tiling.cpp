// The instructions that Gemmini's loop sequencer issues for a tiling.
#include <algorithm>

#include "accelerator/emulator/files/replay.h"
#include "accelerator/emulator/library_search.h"
#include "accelerator/emulator/timing.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/text.h"

namespace tilewright::emulator {
namespace {

enum Axis : std::uint8_t { kC, kK, kP, kQ, kR, kS };

constexpr int kInputChannel = 0, kWeightChannel = 1, kZeroChannel = 2;
constexpr std::int64_t kPage = 4096;
constexpr double kMostInstructions = 2e9;
// For the host core to count the rows that one candidate tile needs in both memories, with its divisions.
constexpr std::int64_t kCyclesPerCandidate = 300;

// Calls `visit(start, size)` for each piece of [begin, end).
template <typename Visit>
void in_steps(std::int64_t begin, std::int64_t end, std::int64_t step, const Visit& visit) {
  for (std::int64_t start = begin; start < end; start += step) visit(start, std::min(step, end - start));
}

class Sequencer {
 public:
  Sequencer(const Tiling& tiling, const Hardware& hardware)
      : tiling_(tiling),
        dim_(hardware.dim),
        bytes_(hardware.element_bytes()),
        wide_(hardware.max_columns(bytes_)),
        stride_(tiling.layer.stride),
        pad_(tiling.layer.extents[kR] / 2),
        width_(tiling.layer.extents[kP] * stride_),
        height_(tiling.layer.extents[kQ] * stride_),
        extents_(tiling.layer.extents) {
    extents_[kP] = (width_ + 2 * pad_ - extents_[kR]) / stride_ + 1;
    extents_[kQ] = (height_ + 2 * pad_ - extents_[kS]) / stride_ + 1;
    for (std::size_t axis = 0; axis < size_.size(); ++axis) size_[axis] = std::min(tiling.tile[axis], extents_[axis]);
    size_memories(hardware);
    check_length();
    input_ = place("input", height_ * width_ * extents_[kC]);
    weights_ = place("weights", extents_[kS] * extents_[kR] * extents_[kC] * extents_[kK]);
    output_ = place("output", extents_[kQ] * extents_[kP] * extents_[kK]);
  }

  // Without instructions.
  const Program& frame() const { return frame_; }

  void emit(Sink& sink) {
    Assembler out(sink);
    out.configure(ExecuteConfig{.a_stride = stride_});
    out.configure(LoadConfig{.channel = kZeroChannel});
    out.configure(StoreConfig{.stride = extents_[kK] * bytes_});
    visit_tiles(out, 0);
    out.flush();
  }

 private:
  std::int64_t blocks(Axis axis) const { return ceil_div(size_[axis], dim_); }
  std::int64_t window(Axis outputs, Axis kernel) const { return size_[outputs] * stride_ + size_[kernel] - 1; }
  bool is_first_sum() const { return at_[kC] == 0 && at_[kR] == 0 && at_[kS] == 0; }
  bool is_last_sum() const {
    return std::ranges::all_of(std::array{kC, kR, kS},
                               [&](Axis axis) { return at_[axis] + size_[axis] == extents_[axis]; });
  }

  // Each of the four operand buffers has a bank to itself.
  void size_memories(const Hardware& hardware) {
    const std::int64_t input_rows = blocks(kC) * window(kQ, kS) * round_up(window(kP, kR), dim_);
    const std::int64_t weight_rows = blocks(kK) * size_[kS] * size_[kR] * round_up(size_[kC], dim_);
    const std::int64_t sum_rows = blocks(kK) * size_[kQ] * round_up(size_[kP], dim_);
    Hardware& sized = frame_.hardware = hardware;
    sized.banks = 4;
    sized.scratchpad_kib = 4 * ceil_div(std::max(input_rows, weight_rows) * dim_ * bytes_, 1024);
    sized.accumulator_kib = 2 * ceil_div(sum_rows * dim_ * kSumBytes, 1024);
    if (why_impossible(sized)) {
      throw InputError(
          {.cause = concat("two tiles need ", sized.scratchpad_kib, " KiB of scratchpad and ", sized.accumulator_kib,
                           " KiB of accumulator, which is more than can be emulated"),
           .fix = "use smaller tiles"});
    }
  }

  void check_length() const {
    const std::int64_t multiplies = blocks(kK) * size_[kS] * size_[kR] * blocks(kC) * size_[kQ] * blocks(kP);
    auto length =
        static_cast<double>(4 * multiplies + blocks(kC) * window(kQ, kS) * (ceil_div(window(kP, kR), dim_) + 2));
    for (std::size_t axis = 0; axis < size_.size(); ++axis) length *= ceil_div(extents_[axis], size_[axis]);
    if (length > kMostInstructions) {
      throw InputError(
          {.cause = concat("the tiling takes up to ", length, " instructions, and the limit is ", kMostInstructions),
           .fix = "use larger tiles, or a part of the layer"});
    }
  }

  std::uint64_t place(const char* name, std::int64_t elements) {
    const std::uint64_t address = round_up(static_cast<std::int64_t>(frame_.arena_bytes) + 1, kPage);
    frame_.tensors.push_back({name, address, static_cast<std::uint64_t>(elements * bytes_)});
    frame_.arena_bytes = address + elements * bytes_;
    return address;
  }

  void visit_tiles(Assembler& out, std::size_t depth) {
    if (depth == tiling_.order.size()) return emit_tile(out);
    const std::size_t axis = kAxisLetters.find(tiling_.order[depth]);
    in_steps(0, extents_[axis], tiling_.tile[axis], [&](std::int64_t start, std::int64_t size) {
      at_[axis] = start;
      size_[axis] = size;
      if (!out.stopped()) visit_tiles(out, depth + 1);
    });
  }

  void emit_tile(Assembler& out) {
    const std::int64_t bank_rows = frame_.hardware.bank_rows();
    input_row_ = tiles_ % 2 * bank_rows;
    weight_row_ = input_row_ + 2 * bank_rows;
    sum_row_ = stored_tiles_ % 2 * frame_.hardware.accumulator_rows() / 2;
    out.tile(/*phased=*/tiling_.layer.is_convolution);
    if (tiling_.layer.is_convolution) {
      emit_convolution(out);
    } else {
      emit_product(out);
    }
    ++tiles_;
    if (is_last_sum()) ++stored_tiles_;
  }

  // These take positions inside the tile.
  std::uint64_t input_at(std::int64_t y, std::int64_t x, std::int64_t c) const {
    return input_ + (((top() + y) * width_ + left() + x) * extents_[kC] + at_[kC] + c) * bytes_;
  }
  std::uint64_t weights_at(std::int64_t s, std::int64_t r, std::int64_t c, std::int64_t k) const {
    const std::int64_t tap = (at_[kS] + s) * extents_[kR] + at_[kR] + r;
    return weights_ + ((tap * extents_[kC] + at_[kC] + c) * extents_[kK] + at_[kK] + k) * bytes_;
  }
  std::uint64_t output_at(std::int64_t q, std::int64_t p, std::int64_t k) const {
    return output_ + (((at_[kQ] + q) * extents_[kP] + at_[kP] + p) * extents_[kK] + at_[kK] + k) * bytes_;
  }
  std::int64_t top() const { return at_[kQ] * stride_ + at_[kS] - pad_; }
  std::int64_t left() const { return at_[kP] * stride_ + at_[kR] - pad_; }

  void configure_loads(Assembler& out, std::int64_t input_block_stride, std::int64_t weight_block_stride) const {
    out.configure(LoadConfig{kInputChannel, extents_[kC] * bytes_, input_block_stride});
    out.configure(LoadConfig{kWeightChannel, extents_[kK] * bytes_, weight_block_stride});
  }

  static void multiply(Assembler& out, bool has_new_weights, Block a, Block weights, Block sums) {
    if (has_new_weights) {
      out.multiply(a, weights, sums);
    } else {
      out.multiply_again(a, sums);
    }
  }

  void emit_product(Assembler& out) const {
    const auto a = [&](auto p, auto c, auto rows, auto columns) {
      return scratchpad(input_row_ + p * blocks(kC) + c, rows, columns);
    };
    const auto b = [&](auto c, auto k, auto rows, auto columns) {
      return scratchpad(weight_row_ + c * blocks(kK) + k, rows, columns);
    };
    const auto sums = [&](auto p, auto k, auto rows, auto columns) {
      return accumulator(sum_row_ + p * blocks(kK) + k, rows, columns);
    };
    configure_loads(out, dim_, dim_);
    in_steps(0, size_[kC], dim_, [&](auto c, auto depth) {
      in_steps(0, size_[kK], wide_, [&](auto k, auto columns) {
        out.load(kWeightChannel, weights_at(0, 0, c, k), b(c, k, depth, columns));
      });
      if (c % wide_ == 0) {
        in_steps(0, size_[kP], dim_, [&](auto p, auto rows) {
          out.load(kInputChannel, input_at(0, p, c), a(p, c, rows, std::min(wide_, size_[kC] - c)));
        });
      }
      in_steps(0, size_[kK], dim_, [&](auto k, auto columns) {
        in_steps(0, size_[kP], dim_, [&](auto p, auto rows) {
          multiply(out, p == 0, a(p, c, rows, depth), b(c, k, depth, columns),
                   sums(p, k, rows, columns).adding(c > 0 || !is_first_sum()));
        });
      });
    });
    if (!is_last_sum()) return;
    in_steps(0, size_[kK], wide_, [&](auto k, auto columns) {
      in_steps(0, size_[kP], dim_,
               [&](auto p, auto rows) { out.store(output_at(0, p, k), sums(p, k, rows, columns)); });
    });
  }

  std::int64_t window_pixels() const { return window(kQ, kS) * window(kP, kR); }
  std::int64_t kernel_rows() const { return size_[kS] * size_[kR] * size_[kC]; }
  std::int64_t pixel_row(std::int64_t y, std::int64_t x, std::int64_t c) const {
    return input_row_ + c / dim_ * window_pixels() + y * window(kP, kR) + x;
  }
  std::int64_t kernel_row(std::int64_t tap, std::int64_t c, std::int64_t k) const {
    return weight_row_ + k / dim_ * kernel_rows() + tap * size_[kC] + c;
  }
  std::int64_t sum_row(std::int64_t q, std::int64_t p, std::int64_t k) const {
    return sum_row_ + (k / dim_ * size_[kQ] + q) * size_[kP] + p;
  }

  // Calls `visit(address, block)` for each block of the tile's sums.
  template <typename Visit>
  void for_each_sum_block(const Visit& visit) const {
    for (std::int64_t q = 0; q < size_[kQ]; ++q) {
      in_steps(0, size_[kP], dim_, [&](auto p, auto rows) {
        in_steps(0, size_[kK], dim_, [&](auto k, auto columns) {
          visit(output_at(q, p, k), accumulator(sum_row(q, p, k), rows, columns));
        });
      });
    }
  }

  void load_window(Assembler& out) const {
    const std::int64_t width = window(kP, kR);
    for (std::int64_t y = 0; y < window(kQ, kS); ++y) {
      const auto load = [&](std::int64_t begin, std::int64_t end, bool is_padding) {
        in_steps(begin, end, dim_, [&](auto x, auto rows) {
          in_steps(0, size_[kC], wide_, [&](auto c, auto columns) {
            out.load(kInputChannel, is_padding ? 0 : input_at(y, x, c), scratchpad(pixel_row(y, x, c), rows, columns));
          });
        });
      };
      const std::int64_t begin = std::clamp<std::int64_t>(-left(), 0, width);
      const std::int64_t end = std::clamp(width_ - left(), begin, width);
      load(0, begin, true);
      load(begin, end, top() + y < 0 || top() + y >= height_);
      load(end, width, true);
    }
  }

  void emit_convolution(Assembler& out) const {
    const std::int64_t taps = size_[kS] * size_[kR];
    configure_loads(out, window_pixels(), kernel_rows());
    if (is_first_sum()) for_each_sum_block([&](auto /*address*/, Block sums) { out.load_zeros(kZeroChannel, sums); });
    load_window(out);
    in_steps(0, size_[kK], wide_, [&](auto k, auto columns) {
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        in_steps(0, size_[kC], dim_, [&](auto c, auto depth) {
          out.load(kWeightChannel, weights_at(tap / size_[kR], tap % size_[kR], c, k),
                   scratchpad(kernel_row(tap, c, k), depth, columns));
        });
      }
    });
    in_steps(0, size_[kK], dim_, [&](auto k, auto columns) {
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        in_steps(0, size_[kC], dim_, [&](auto c, auto depth) {
          const Block weights = scratchpad(kernel_row(tap, c, k), depth, columns);
          const std::int64_t first_pixel = pixel_row(tap / size_[kR], tap % size_[kR], c);
          const std::int64_t first_sum = sum_row(0, 0, k);
          for (std::int64_t q = 0; q < size_[kQ]; ++q) {
            in_steps(0, size_[kP], dim_, [&](auto p, auto rows) {
              multiply(out, q == 0 && p == 0, scratchpad(first_pixel + (q * window(kP, kR) + p) * stride_, rows, depth),
                       weights, accumulator(first_sum + q * size_[kP] + p, rows, columns).adding());
            });
          }
        });
      }
    });
    if (is_last_sum()) for_each_sum_block([&](auto address, Block sums) { out.store(address, sums); });
  }

  const Tiling& tiling_;
  std::int64_t dim_;
  std::int64_t bytes_;
  std::int64_t wide_;  // The columns of the widest transfer.
  std::int64_t stride_;
  std::int64_t pad_;
  std::int64_t width_;  // Of the input image.
  std::int64_t height_;
  Extents extents_;
  Program frame_;
  std::uint64_t input_ = 0;
  std::uint64_t weights_ = 0;
  std::uint64_t output_ = 0;

  // The current tile, and the first rows of its buffers.
  Extents at_{};
  Extents size_{};
  std::int64_t input_row_ = 0;
  std::int64_t weight_row_ = 0;
  std::int64_t sum_row_ = 0;
  std::int64_t tiles_ = 0;
  std::int64_t stored_tiles_ = 0;
};

}  // namespace

Program program_of(const Tiling& tiling, const Hardware& hardware) {
  Sequencer sequencer(tiling, hardware);
  Recorder recorder;
  sequencer.emit(recorder);
  Program program = sequencer.frame();
  program.instructions = std::move(recorder.instructions);
  return program;
}

std::int64_t tile_search_cycles(const Layer& layer, const Hardware& hardware) {
  if (!layer.is_convolution) return 0;  // A product's tile comes from a formula.
  std::int64_t candidates = 0;
  const auto fits = [&](const library::Sizes& sizes) {
    const auto [batch, rows, columns, outputs, kernel_rows, kernel_columns, inputs] = sizes;
    const std::int64_t window = (rows * layer.stride + kernel_rows - 1) * (columns * layer.stride + kernel_columns - 1);
    const std::int64_t output_blocks = ceil_div(outputs, hardware.dim);
    const std::int64_t operand_rows =
        ceil_div(inputs, hardware.dim) * window + output_blocks * kernel_rows * kernel_columns * inputs;
    ++candidates;
    return 2 * operand_rows <= hardware.scratchpad_rows() &&
           2 * output_blocks * rows * columns <= hardware.accumulator_rows();
  };
  const Extents& extents = layer.extents;
  library::convolution_tile({1, extents[kQ], extents[kP], extents[kK], extents[kS], extents[kR], extents[kC]},
                            hardware.dim, fits);
  return candidates * kCyclesPerCandidate;
}

std::int64_t predict_cycles(const Tiling& tiling, const Hardware& hardware) {
  Sequencer sequencer(tiling, hardware);
  TimingEngine engine(sequencer.frame().hardware);
  sequencer.emit(engine);
  if (engine.fault()) {
    throw InputError({.cause = "the instructions cannot express this tiling: " + to_text(*engine.fault()),
                      .fix = "use smaller tiles"});
  }
  return engine.cycles();
}

}  // namespace tilewright::emulator
