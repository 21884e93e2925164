// Which steps of a sum share a word. Any will do, if both factors agree. So a word takes steps that lie far apart, and
// a vector of words is then made from whole vectors of floats, with no shuffle:
//
//   sum(k < 64, x[k] * w[k])        sum(k < 32, dot(word(x[k], x[k + 32]), word(w[k], w[k + 32])))
#pragma once

#include <cstdint>

#include "schedules/arithmetic/formats.h"

namespace tilewright {

class Grouping {
 public:
  // Groups one of `steps`, or all as one if none divides well.
  Grouping(const Exprs& steps, const Dot& dot);
  // For a factor that is stored narrow, where neighbours are a word already.
  static Grouping of_neighbours(const Expr& step, const Dot& dot);

  // The axes of a sum, with an axis of words in place of the grouped ones.
  Exprs in_words(Exprs steps) const;
  // The elements of a factor that share a word. Those past the end are zero.
  Exprs members(const Expr& value) const;
  Expr word(const Expr& value, const NarrowRows& narrow) const;

 private:
  Dot dot_;
  Exprs grouped_;
  Expr word_;  // The axis, or zero if there is one word.
  bool takes_neighbours_ = false;
};

}  // namespace tilewright
