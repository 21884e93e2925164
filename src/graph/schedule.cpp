#include "graph/schedule.h"

#include "support/text.h"

namespace tilewright {

std::int64_t Schedule::get(const std::string& name, std::int64_t plain) const {
  const auto found = decisions.find(name);
  return found == decisions.end() ? plain : found->second;
}

std::string to_text(const Schedule& schedule) {
  std::string text = schedule.form;
  for (const auto& [name, value] : schedule.decisions) text += concat(" ", name, "=", value);
  return text;
}

}  // namespace tilewright
