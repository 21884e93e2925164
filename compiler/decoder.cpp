#include "compiler/decoder.h"

#include <algorithm>
#include <exception>
#include <ranges>

#include "compiler/inputs.h"
#include "compiler/integer_values.h"
#include "support/error.h"

namespace tilewright {
namespace {

constexpr std::int64_t kUsualPrompt = 256;
constexpr std::int64_t kUsualContext = 512;

void add_name(const Expr& extent, std::set<std::string>& names) {
  if (extent.op() == Op::kSize) names.insert(extent->name);
}

bool holds_lengths(const Array& array) {
  return array.dims().size() <= 1 && (array.type() == DType::kInt32 || array.type() == DType::kInt64);
}

// Past the end of its table of positions, a model that slices the table computes no token, and gives no error.
bool caches_grow(const Graph& graph, const SizeValues& sizes) {
  return std::ranges::none_of(graph.caches, [&](const Cache& cache) {
    const Expr added = graph[graph.main.results[cache.output]].type.shape[cache.axis] -
                       graph[graph.main.parameters[cache.input]].type.shape[cache.axis];
    const auto is_known = [&](const Expr& size) { return sizes.contains(size->name); };
    return cache.appends && std::ranges::all_of(collect(added, Op::kSize), is_known) &&
           evaluate_size(added, sizes) == 0;
  });
}

// The same for a library, whose shapes only a run can tell.
bool cache_grows(const Library& library, const Cache& cache, const NamedArrays& inputs) {
  const auto past = std::ranges::find(inputs, library.info().inputs[cache.input].name, &NamedArray::name);
  if (!cache.appends || past == inputs.end()) return true;
  return library.run(inputs).at(cache.output).array.dims() != past->array.dims();
}

}  // namespace

Decoder::Decoder(std::vector<Port> inputs, const std::vector<Port>& outputs, std::vector<Cache> caches)
    : inputs_(std::move(inputs)), caches_(std::move(caches)) {
  std::set<std::string> of_data;  // Such as the batch, and the length of an encoder's output.
  for (const Cache& cache : caches_) {
    const Shape& shape = inputs_[cache.input].type.shape;
    for (const auto& [axis, extent] : std::views::enumerate(shape))
      add_name(extent, axis != cache.axis ? of_data : (cache.appends ? past_ : room_));
  }
  std::set<std::string> of_outputs;
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    if (std::ranges::contains(caches_, output, &Cache::output)) continue;
    for (const Expr& extent : outputs[output].type.shape) add_name(extent, of_outputs);
  }
  for (const Port& input : inputs_) {
    const Shape& shape = input.type.shape;
    for (const Expr& extent : shape | std::views::drop(1)) {
      if (extent.op() == Op::kSize && of_outputs.contains(extent->name)) add_name(extent, fresh_);
      add_name(extent, extent == shape.back() ? total_ : of_data);
    }
  }
  // An output's length may be a formula, such as that of a slice of a table of positions. Tokens come first.
  const Shape& first = inputs_.front().type.shape;
  if (fresh_.empty() && first.size() > 1 && !std::ranges::contains(caches_, 0UZ, &Cache::input))
    add_name(first[1], fresh_);
  const auto remove_from = [](std::set<std::string>& names, const std::set<std::string>& taken) {
    for (const std::string& name : taken) names.erase(name);
  };
  // What is left of the last axes are those of masks.
  for (const auto* taken : {&of_data, &fresh_, &past_, &room_}) remove_from(total_, *taken);
  for (const auto* taken : {&past_, &room_}) remove_from(fresh_, *taken);
}

Decoder Decoder::of(const Graph& graph) {
  std::vector<Port> outputs;
  for (const auto& [name, id] : std::views::zip(graph.output_names, graph.main.results))
    outputs.push_back({name, graph[id].type});
  return {input_ports(graph), outputs, graph.caches};
}

SizeValues Decoder::sizes_at(const DecoderStep& step) const {
  SizeValues sizes;
  for (const std::string& name : fresh_) sizes[name] = step.fresh;
  for (const std::string& name : total_) sizes[name] = step.total;
  for (const std::string& name : past_) sizes[name] = step.total - step.fresh;
  for (const std::string& name : room_) sizes[name] = step.room;
  return sizes;
}

DecoderStep Decoder::step_at(const SizeValues& sizes, DecoderStep usual) const {
  const auto given = [&](const std::set<std::string>& names) -> std::optional<std::int64_t> {
    const auto found = std::ranges::find_if(names, [&](const std::string& name) { return sizes.contains(name); });
    return found == names.end() ? std::nullopt : std::optional(sizes.at(*found));
  };
  const Expr& length = inputs_[caches_.front().input].type.shape[caches_.front().axis];
  const std::optional<std::int64_t> stored =
      length.as_integer().or_else([&] { return given(past_); }).or_else([&] { return given(room_); });
  const std::int64_t fresh = given(fresh_).value_or(usual.fresh);
  std::int64_t total = std::max(usual.total, fresh);
  if (stored) total = caches_.front().appends ? *stored + fresh : std::max(*stored, fresh);
  total = given(total_).value_or(total);
  return {fresh, total, given(room_).value_or(total)};
}

bool Decoder::choose_lengths(const DecoderStep& step, NamedArrays& inputs,
                             const std::function<bool(const NamedArrays&)>& accepts) {
  constexpr std::size_t kMostLists = 4;
  const auto choose_from = [&](this const auto& self, NamedArrays::iterator next, std::size_t lists) -> bool {
    next = std::ranges::find_if(next, inputs.end(), holds_lengths, &NamedArray::array);
    if (next == inputs.end() || lists == kMostLists) return accepts(inputs);
    // A count of all tokens, the last position, or the first new one.
    for (const std::int64_t length : {step.total, step.total - 1, step.total - step.fresh}) {
      for (std::int64_t k = 0; k < next->array.size(); ++k) next->array.set_integer(k, length);
      if (self(next + 1, lists + 1)) return true;
    }
    return false;
  };
  return choose_from(inputs.begin(), 0);
}

std::vector<SizeValues> decoder_sizes(const Graph& graph, const SizeValues& given) {
  const Decoder decoder = Decoder::of(graph);
  std::vector<Port> integers = input_ports(graph);
  std::erase_if(integers, [](const Port& port) { return is_float(port.type.element); });
  // A model's tables of positions may be shorter than the usual lengths.
  const auto longest_accepted = [&](DecoderStep usual) {
    for (; usual.total > 1; usual = {std::max<std::int64_t>(usual.fresh / 2, 1), usual.total / 2}) {
      const DecoderStep step = decoder.step_at(given, usual);
      SizeValues sizes = given;
      sizes.insert_range(decoder.sizes_at(step));
      const SizeValues all = typical_sizes(graph, sizes);
      NamedArrays inputs = generate_inputs(integers, all);
      const auto accepts = [&](const NamedArrays& tried) { return integer_values(graph, tried, all).is_valid; };
      if (caches_grow(graph, all) && Decoder::choose_lengths(step, inputs, accepts)) return sizes;
    }
    return given;
  };
  std::vector<SizeValues> sets{longest_accepted({1, kUsualContext})};
  // A prompt's length may be fixed by the model, or chosen by the user.
  if (decoder.takes_prompts() && decoder.step_at(given, {kUsualPrompt}).fresh != decoder.step_at(given, {1}).fresh)
    sets.push_back(longest_accepted({kUsualPrompt, kUsualPrompt}));
  return sets;
}

GenerationTimes time_generation(const Library& library, std::int64_t prompt, std::int64_t tokens,
                                const SizeValues& given) {
  const LibraryInfo& info = library.info();
  const std::vector<Cache> caches =
      parse_caches(info.metadata.contains(kCachesKey) ? info.metadata.at(kCachesKey) : "");
  const auto is_listed = [&](const Cache& cache) {
    return cache.input < info.inputs.size() && cache.axis >= 0 &&
           cache.axis < std::ssize(info.inputs[cache.input].type.shape);
  };
  if (caches.empty() || !std::ranges::all_of(caches, is_listed))
    throw InputError(
        {.cause = "this is no decoder: none of its outputs continues an input", .fix = "time it without a prompt"});
  const Decoder decoder(info.inputs, info.outputs, caches);
  if (!decoder.takes_prompts())
    throw InputError({.cause = "this decoder takes a fixed number of tokens", .fix = "time it without a prompt"});

  NamedArrays inputs;
  const auto seconds_of = [&](std::int64_t fresh, std::int64_t total) {
    const DecoderStep step{fresh, total, prompt + tokens};
    SizeValues sizes = decoder.sizes_at(step);
    sizes.insert_range(given);
    inputs = regenerated(std::move(inputs), info.inputs, typical_sizes(info.inputs, sizes));
    double seconds = 0;
    std::exception_ptr refusal;
    const auto runs = [&](const NamedArrays& tried) {
      try {
        seconds = library.time(tried).front();
        return true;
      } catch (const InputError&) {
        refusal = std::current_exception();
        return false;
      }
    };
    if (!Decoder::choose_lengths(step, inputs, runs)) std::rethrow_exception(refusal);
    return seconds;
  };
  seconds_of(prompt, prompt);  // The first run also takes the memory.
  GenerationTimes times{seconds_of(prompt, prompt)};
  for (std::int64_t token = 1; token <= tokens; ++token) times.token_seconds.push_back(seconds_of(1, prompt + token));
  if (!cache_grows(library, caches.front(), inputs))
    throw InputError({.cause = concat("this decoder has positions for fewer than ", prompt + tokens, " tokens"),
                      .fix = "time a shorter prompt, or generate fewer"});
  return times;
}

}  // namespace tilewright
