// Measures what each layer would gain and cost in each of its arithmetics, inside the model.
#pragma once

#include "compiler/budget/judge.h"
#include "database/trade.h"
#include "search/arithmetic/knapsack.h"

namespace tilewright {

struct BuiltMix {
  Picks picks;
  Library library;
};

class Survey {
 public:
  // All of these must outlive it.
  Survey(const Backend& float32, const ModelOptions& options, const Testbed& testbed, const Judge& judge,
         const TuneObserver& observer);

  // For each layer that has a choice. Squared errors are of the worst output's relative L2 error.
  std::span<const LayerOptions> options() const { return options_; }
  // The same, with a handicap for those that keep the tensors around them wide, and so slow their neighbours too.
  std::vector<LayerOptions> options_favouring_narrow_storage() const;
  double float32_seconds() const { return float32_seconds_; }

  LayerArithmetics arithmetics(const Picks& picks) const;
  std::vector<LayerTrade> trades(const Picks& picks) const;
  Build build(const Picks& picks) const;

  // A mix runs at once, with no build. It rounds as its build would, or a little more.
  Runnable runnable(const Picks& picks) const;
  // Its relative L2 error, on the samples that the layers' errors come from.
  double rel_l2_of(const Picks& picks) const;

  // Races mixes, and gives each one's seconds. Neighbours matter, so their layers' times replace the earlier ones.
  std::vector<double> race_mixes(const std::vector<BuiltMix>& mixes);

 private:
  struct Layer {
    LayerTrade facts;
    std::string workload;                  // In float32. Equal layers pool their times.
    std::vector<LayerArithmetic> choices;  // As its options.
    std::vector<std::size_t> switches;     // Likewise. That of float32 means nothing.
    bool has_packed_weights = false;       // Those have a step for each block, and need no statistics.
  };

  void list_layers(const Notes& on_warning);
  void calibrate_bytes();
  std::vector<BuiltMix> mixes_that_cover_all() const;
  void drop_choices_that_gain_nothing();
  void measure_errors();
  double squared_error_of(const Picks& picks) const;

  const Model& model_;
  const Testbed& testbed_;
  const Judge& judge_;
  Graph graph_;
  std::vector<NamedArrays> timing_inputs_;
  std::vector<Layer> layers_;
  std::vector<LayerOptions> options_;
  double float32_seconds_ = 0;

  std::optional<Library> switched_;
  std::size_t switch_count_ = 0;
  std::vector<NamedArrays> unswitched_outputs_;
};

}  // namespace tilewright
