// How a layer's candidates are checked and measured.
#pragma once

#include "accelerator/partition/layer.h"
#include "search/kernels/evaluator.h"

namespace tilewright {

// Counts their cycles on the timing engine, and checks the winners on the functional one.
std::unique_ptr<Evaluator> layer_evaluator(std::shared_ptr<const Layer> layer, const emulator::Hardware& hardware);
// Has a worker check and time each on the device of its driver.
std::unique_ptr<Evaluator> device_evaluator(std::shared_ptr<const Layer> layer, const emulator::Hardware& hardware);

}  // namespace tilewright
