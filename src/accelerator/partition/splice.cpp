#include "accelerator/partition/splice.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "accelerator/partition/conversions.h"
#include "accelerator/partition/overlap.h"
#include "graph/passes/passes.h"
#include "support/arithmetic.h"

namespace tilewright::accelerator {
namespace {

constexpr std::array kAddresses{&Operands::input, &Operands::weights,        &Operands::addend, &Operands::output,
                                &Operands::bias,  &Operands::channel_scales, &Operands::table,  &Operands::padding};

// The first and the last of a region's operations that use a buffer.
struct Lifetime {
  std::size_t first = 0;
  std::size_t last = 0;
  bool is_written = false;
};
using Lifetimes = std::map<std::size_t, Lifetime>;

Lifetimes lifetimes_in(const Region& region) {
  Lifetimes lifetimes;
  for (std::size_t i = 0; i < region.operations.size(); ++i) {
    // If the next layer runs inside this one, its result must not take the place of this one's input.
    const bool may_overlap =
        i + 1 < region.operations.size() && may_join(*region.operations[i].layer, *region.operations[i + 1].layer);
    const std::size_t last = may_overlap ? i + 1 : i;
    for (const auto member : kAddresses) {
      const std::size_t buffer = buffer_of(region.operations[i].operands.*member);
      if (buffer != 0) lifetimes.try_emplace(buffer, i, i, member == &Operands::output).first->second.last = last;
    }
  }
  return lifetimes;
}

// Buffers are still told apart by their numbers here. Later they share addresses.
void mark_private_results(Region& region, const std::set<std::size_t>& outputs) {
  std::map<std::size_t, int> uses;
  for (const Operation& operation : region.operations) {
    for (const auto member : kAddresses) ++uses[buffer_of(operation.operands.*member)];
  }
  for (auto&& [writer, reader] : region.operations | std::views::pairwise) {
    const std::size_t buffer = buffer_of(writer.operands.output);
    writer.only_feeds_next =
        uses[buffer] == 2 && buffer == buffer_of(reader.operands.input) && !outputs.contains(buffer);
  }
}

class Splicer {
 public:
  Splicer(const Lowering& lowering, Graph& graph)
      : lowering_(lowering), graph_(graph), element_(element_type(lowering)) {}

  void run(std::vector<Region>& regions) {
    // A region comes before the CPU's steps of the same phase.
    std::multimap<int, Step> steps;
    const std::vector<std::pair<int, Step>> host_steps = add_host_tensors();
    std::vector<Step> uploads;
    for (const Upload& upload : lowering_.uploads) uploads.push_back(upload_step(upload));
    for (int number = 1; number <= std::ssize(regions); ++number)
      steps.emplace(2 * number - 1, call_step(regions[number - 1], number));
    for (std::size_t position = 0; Step& step : graph_.main.steps) {
      if (!step.outputs.empty() && is_downloaded(step.outputs[0])) step = download_step(step.outputs[0]);
      steps.emplace(2 * lowering_.step_phases[position++], std::move(step));
    }
    for (const auto& [phase, step] : host_steps) steps.emplace(2 * phase, step);
    for (std::size_t i = 0; i < uploads.size(); ++i)
      steps.emplace(2 * lowering_.phases[lowering_.uploads[i].tensor], uploads[i]);
    graph_.main.steps.clear();
    for (auto& [order, step] : steps) graph_.main.steps.push_back(std::move(step));
    remove_dead_steps(graph_);

    std::set<TensorId> read;
    for (const Step& step : graph_.main.steps) read.insert_range(step.inputs);
    for (Region& region : regions) {
      const auto is_its_call = [&](const Step& step) {
        return !step.inputs.empty() && step.inputs[0] == region.streams;
      };
      Step& call = *std::ranges::find_if(graph_.main.steps, is_its_call);
      std::erase_if(call.outputs, [&](TensorId id) { return !read.contains(id); });
      lay_out(region, call);
    }
  }

 private:
  bool is_downloaded(TensorId id) const { return lowering_.is_resident(id) || lowering_.wide_results.contains(id); }
  DType type_of(std::size_t buffer) const { return lowering_.buffers[buffer].holds_sums ? DType::kInt32 : element_; }

  // They come before any other new tensor, since their ids are taken. Returns the stages' steps, with their phases.
  std::vector<std::pair<int, Step>> add_host_tensors() {
    std::vector<std::pair<int, Step>> steps;
    for (const auto& [source, after] : lowering_.host_tensors) {
      if (const auto* constant = std::get_if<Array>(&source)) {
        graph_.add_tensor({.type = {constant->type(), {constant->size()}}, .constant = *constant});
        continue;
      }
      const auto& stage = std::get<Stage>(source);
      const TensorId id = graph_.add_tensor({.type = stage.type()});
      steps.emplace_back(lowering_.phases[after], conversion(stage.body, id, {graph_[after].name, "ToAccelerator"}));
    }
    return steps;
  }

  static Step conversion(const Expr& body, TensorId output, Origin origin) {
    return {
        .action = Compute{body}, .inputs = loaded_tensors(body), .outputs = {output}, .origins = {std::move(origin)}};
  }

  TensorId add_tensor(std::size_t buffer, Shape shape) {
    const TensorId id = graph_.add_tensor({.type = {type_of(buffer), std::move(shape)}});
    buffers_[id] = buffer;
    return tensors_[buffer] = id;
  }

  TensorId add_bytes(const Array& bytes) {
    return graph_.add_tensor({.type = {DType::kUInt8, {bytes.size()}}, .constant = bytes});
  }

  // An exported program names a region's tensors, so no two may have one name.
  void name(std::size_t buffer, const std::string& wanted) {
    if (names_.contains(buffer)) return;
    const int earlier = name_counts_[wanted]++;
    names_[buffer] = earlier == 0 ? wanted : concat(wanted, ".", earlier);
  }

  Step upload_step(const Upload& upload) {
    const Stage stage = upload_stage(lowering_, upload);
    const TensorId id = add_tensor(buffer_of(upload.address), stage.shape);
    name(buffer_of(upload.address), graph_[upload.tensor].name);
    return conversion(stage.body, id, {graph_[upload.tensor].name, "ToAccelerator"});
  }

  Step download_step(TensorId id) {
    const auto tensor_at = [&](std::uint64_t address) {
      name(buffer_of(address), graph_[id].name);
      return tensors_.at(buffer_of(address));
    };
    return conversion(download_body(lowering_, id, tensor_at), id, {graph_[id].name, "FromAccelerator"});
  }

  // At first everything that the region writes is an output. The unread ones are pruned later.
  Step call_step(Region& region, int number) {
    const Expr chunks = lowering_.network.chunking().chunk_count(lowering_.region_rows.at(number));
    region.streams = add_bytes(Array(DType::kUInt8, {0}));
    Step call{.action = Call{"accelerate"},
              .inputs = {region.streams},
              .origins = {{region.operations.front().origins.front().node, std::string(kRegionLabel)}}};
    for (const auto& [buffer, lifetime] : lifetimes_in(region)) {
      const Buffer& facts = lowering_.buffers[buffer];
      if (lifetime.is_written) {
        call.outputs.push_back(add_tensor(buffer, {chunks, facts.bytes / bytes_of(type_of(buffer))}));
      } else if (!facts.is_constant) {
        call.inputs.push_back(tensors_.at(buffer));
      }
    }
    return call;
  }

  // Constants come first. Other buffers are placed first-fit, avoiding those whose lifetimes overlap theirs.
  std::map<std::size_t, std::int64_t> addresses_for(const Lifetimes& lifetimes, Region& region) const {
    const std::int64_t line = lowering_.hardware.line_bytes;
    const auto room = [&](std::size_t buffer) { return round_up(lowering_.buffers[buffer].bytes, line); };
    std::map<std::size_t, std::int64_t> addresses;
    std::int64_t constants_end = line;
    for (const auto& [buffer, lifetime] : lifetimes) {
      if (lowering_.buffers[buffer].is_constant)
        addresses[buffer] = std::exchange(constants_end, constants_end + room(buffer));
    }
    region.constants = Array(DType::kUInt8, {lowering_.options.packs_constants ? constants_end : 0});
    for (const auto& [buffer, address] : addresses) {
      if (region.constants.size() > 0)
        std::ranges::copy(lowering_.buffers[buffer].contents, region.constants.bytes().begin() + address);
    }
    std::multimap<std::int64_t, std::size_t> placed;
    for (const auto& [buffer, lifetime] : lifetimes) {
      if (addresses.contains(buffer)) continue;
      std::int64_t address = constants_end + line;  // Each has a spare line before it (see Operands::input).
      for (const auto& [start, other] : placed) {
        if (lifetimes.at(other).last < lifetime.first || lifetime.last < lifetimes.at(other).first) continue;
        if (address + room(buffer) + line <= start) break;
        address = std::max(address, start + room(other) + line);
      }
      placed.emplace(addresses[buffer] = address, buffer);
      region.memory_bytes = std::max(region.memory_bytes, address + room(buffer));
    }
    return addresses;
  }

  void lay_out(Region& region, Step& call) {
    const auto is_chunked = [&](TensorId id) { return !rows_of(graph_[id].type.shape).is(1); };
    std::ranges::stable_partition(call.inputs | std::views::drop(1), is_chunked);
    const TensorIds inputs(call.inputs.begin() + 1, call.inputs.end());
    Lifetimes lifetimes = lifetimes_in(region);
    std::set<std::size_t> outputs;
    for (const TensorId id : call.outputs) outputs.insert(buffers_.at(id));
    mark_private_results(region, outputs);
    // An exported program names these, so they share their memory with nothing.
    for (const TensorId id : std::array{inputs, call.outputs} | std::views::join) {
      Lifetime& lifetime = lifetimes.at(buffers_.at(id));
      lifetime.first = 0;
      lifetime.last = region.operations.size();
    }
    const std::map<std::size_t, std::int64_t> addresses = addresses_for(lifetimes, region);
    for (Operation& operation : region.operations) {
      for (const auto member : kAddresses) {
        std::uint64_t& address = operation.operands.*member;
        if (address != 0) address = addresses.at(buffer_of(address)) + address % (std::uint64_t{1} << kOffsetBits);
      }
    }

    const auto range_of = [&](TensorId id) {
      const std::size_t buffer = buffers_.at(id);
      return emulator::Tensor{names_[buffer], static_cast<std::uint64_t>(addresses.at(buffer)),
                              static_cast<std::uint64_t>(lowering_.buffers[buffer].bytes)};
    };
    std::vector<std::int64_t>& options = std::get<Call>(call.action).options = emulator::to_words(lowering_.hardware);
    options.insert(options.begin(), std::ssize(options));
    options.push_back(region.memory_bytes);
    options.push_back(std::ranges::count_if(inputs, is_chunked));
    for (const TensorId id : inputs) {
      options.push_back(region.inputs.emplace_back(range_of(id)).address);
      region.input_bytes += region.inputs.back().bytes;
    }
    call.inputs.push_back(add_bytes(region.constants));
    options.push_back(0);
    for (const TensorId id : call.outputs) {
      options.push_back(region.outputs.emplace_back(range_of(id)).address);
      options.push_back(region.outputs.back().bytes / bytes_of(graph_[id].type.element));
      region.output_bytes += region.outputs.back().bytes;
    }
  }

  const Lowering& lowering_;
  Graph& graph_;
  DType element_;
  std::map<std::size_t, TensorId> tensors_;  // Between the buffers that the CPU may see and their tensors.
  std::map<TensorId, std::size_t> buffers_;
  std::map<std::size_t, std::string> names_;
  std::map<std::string, int> name_counts_;
};

}  // namespace

void splice(const Lowering& lowering, std::vector<Region>& regions, Graph& graph) {
  Splicer(lowering, graph).run(regions);
}

}  // namespace tilewright::accelerator
