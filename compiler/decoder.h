// What a decoder's open dimensions mean, so that it can be tuned and timed with no options. That follows from its
// caches and from the shapes of its other inputs and outputs.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/ports.h"
#include "measure/library.h"

namespace tilewright {

// One call of a decoder, in tokens.
struct DecoderStep {
  std::int64_t fresh = 1;
  std::int64_t total = 1;  // With those that came before.
  std::int64_t room = 1;   // In a cache that is updated in place.
};

class Decoder {
 public:
  Decoder(std::vector<Port> inputs, const std::vector<Port>& outputs, std::vector<Cache> caches);
  static Decoder of(const Graph& graph);

  bool takes_prompts() const { return !fresh_.empty(); }

  // Of the dimensions that count tokens.
  SizeValues sizes_at(const DecoderStep& step) const;
  // The step that some sizes ask for. `usual` says the rest.
  DecoderStep step_at(const SizeValues& sizes, DecoderStep usual) const;

  // Gives each short list of integers one of the step's lengths, until `accepts` is true. Returns whether it was.
  static bool choose_lengths(const DecoderStep& step, NamedArrays& inputs,
                             const std::function<bool(const NamedArrays&)>& accepts);

 private:
  std::vector<Port> inputs_;
  std::vector<Cache> caches_;
  // The names of the dimensions, by what they count.
  std::set<std::string> fresh_;
  std::set<std::string> past_;
  std::set<std::string> total_;
  std::set<std::string> room_;
};

// The sizes of a prompt and of a single token, as far as the model takes them and `given` leaves them open.
std::vector<SizeValues> decoder_sizes(const Graph& graph, const SizeValues& given);

struct GenerationTimes {
  double prompt_seconds = 0;
  std::vector<double> token_seconds;
};

// On generated inputs, with each cache in place where it can be. Throws InputError unless the library is a decoder's.
GenerationTimes time_generation(const Library& library, std::int64_t prompt, std::int64_t tokens,
                                const SizeValues& given);

}  // namespace tilewright
