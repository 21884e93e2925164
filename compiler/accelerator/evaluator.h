// Counts the cycles of a layer's candidates on the timing engine, and checks the winners on the functional one.
#pragma once

#include "accelerator/partition/layer.h"
#include "search/kernels/evaluator.h"

namespace tilewright {

std::unique_ptr<Evaluator> layer_evaluator(std::shared_ptr<const Layer> layer, const emulator::Hardware& hardware);

}  // namespace tilewright
