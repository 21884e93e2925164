#include "cli/cost_model_option.h"

#include "cli/output.h"
#include "schedules/space/shipped_model.h"
#include "support/files.h"

namespace tilewright {

void add_cost_model_option(Command command, std::string& choice) {
  command.option("--cost-model", "FILE", choice,
                 "One from `tune cost-model train` in place of the shipped one, or 'none'");
}

CostModel chosen_cost_model(const std::string& choice) {
  if (choice == "none") return {};
  if (!choice.empty()) {
    const MappedFile file = map_file(choice);
    if (std::optional<CostModel> model = CostModel::load(file.text(), feature_version(), choice)) return *model;
    note(choice + " was trained on the features of another version of the tool, so it is ignored; train it again");
  }
  return shipped_cost_model();
}

}  // namespace tilewright
