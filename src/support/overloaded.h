// One visitor for std::visit, made of several lambdas.
#pragma once

namespace tilewright {

template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace tilewright
