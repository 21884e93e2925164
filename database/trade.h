// What a log holds of an error budget: the arithmetic that was chosen for each layer, and what was measured of it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "database/record.h"
#include "graph/arithmetic.h"
#include "graph/narrow/narrow.h"
#include "tilewright/budget.h"

namespace tilewright {

// One layer, as it was measured with default schedules. An accelerator's times are estimated cycles, as the unit of its
// target says, and its `choice` names a Precision.
struct LayerTrade {
  std::string site;
  std::string label;  // For people, as "Conv+Relu 1x64x56x56".
  std::string node;   // Its heaviest.
  LayerArithmetic choice;
  double multiply_adds = 0;
  std::int64_t float32_nanoseconds = 0;
  std::int64_t nanoseconds = 0;
  double rel_l2 = 0;  // Of the model's outputs, with this layer alone narrowed. The layers' squares add up.
  // An accelerator's calibration, by the names of the tensors that are made up to this layer.
  std::map<std::string, float> steps;
};

// What another budget would have bought. The error is measured, and the time is a sum of the layers' measured gains.
struct TradePoint {
  double rel_l2 = 0;
  std::int64_t nanoseconds = 0;
};

// An error depends on the weights, so a trade holds only for the model with this hash. The schedules of its narrowed
// graph are records and a selection like any other model's.
struct Trade {
  GraphKey graph;  // Of the float32 graph.
  Target target;
  std::string model;    // The file's name, for people.
  std::string weights;  // The hash of the model's files.
  ErrorBudget budget;
  double error = 0;  // In the budget's metric, on all the samples.
  std::int64_t samples = 0;
  std::int64_t float32_nanoseconds = 0;  // The model with default schedules, and the same with these layers.
  std::int64_t nanoseconds = 0;
  std::vector<LayerTrade> layers;  // Every layer that had a choice, in program order.
  std::vector<TradePoint> curve;   // In the order of their errors.
  Stamp stamp;

  // Those of the layers that left float32.
  LayerArithmetics arithmetics() const {
    LayerArithmetics all;
    for (const LayerTrade& layer : layers) {
      if (layer.choice.arithmetic != kFloat32Arithmetic.name) all.emplace(layer.site, layer.choice);
    }
    return all;
  }
};

}  // namespace tilewright
