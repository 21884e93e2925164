// The whole models that a worker has been sent. Each runs as its library would, on the worker's copy of the runtime.
#pragma once

#include <map>
#include <memory>

#include "measure/worker/protocol.h"
#include "tilewright/driver.h"

namespace tilewright {

class ModelShelf {
 public:
  explicit ModelShelf(const std::optional<tilewright_driver>& driver);
  ~ModelShelf();

  Reply answer(const ModelStart& start);
  Reply answer(const ModelWeights& weights);
  Reply answer(const ModelCall& call);
  Reply answer(const ModelEnd& end);

 private:
  struct Held;

  std::optional<tilewright_driver> driver_;
  std::map<std::uint64_t, std::unique_ptr<Held>> models_;
  NamedArrays inputs_;
};

}  // namespace tilewright
