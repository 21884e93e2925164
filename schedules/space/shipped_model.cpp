#include "schedules/space/shipped_model.h"

#include "schedules/space/space.h"
#include "support/hash.h"
#include "support/text.h"

namespace tilewright {

std::string feature_version() {
  return concat(kCodeGeneratorVersion, "-", to_hex(hash_text(join(Space::feature_names(), " "))));
}

const CostModel& shipped_cost_model() {
  // Never destroyed: freeing it uses XGBoost's thread-local tables, which are gone by the time that statics end.
  static const CostModel* const kModel = new CostModel(
      CostModel::load(shipped_cost_model_file(), feature_version(), "the shipped cost model").value_or(CostModel()));
  return *kModel;
}

}  // namespace tilewright
