#include "cli/variants.h"

#include <iomanip>
#include <ranges>

#include "compiler/fleet.h"

namespace tilewright {

void add_variants(Compilation& compilation, Printout& out) {
  if (compilation.variants().empty()) return;
  const bool has_budget = compilation.options().budget.has_value();
  std::vector<Column> columns{{"Variant"}, {"Tuned", true}, {"Borrowed", true}, {"Default", true}};
  if (has_budget) columns.push_back({"Error", true});
  std::vector<Row> rows;
  for (const auto& variant : compilation.variants()) {
    Row& row = rows.emplace_back(Row{variant->testbed().target()->describe()});
    for (const Coverage coverage : {Coverage::kTuned, Coverage::kBorrowed, Coverage::kDefault})
      row.push_back(concat(variant->resolution().count(coverage)));
    if (const std::optional<Trade>& trade = variant->trade(); has_budget)
      row.push_back(trade ? concat(std::setprecision(2), trade->error) : "float32");
  }
  out.add_table(columns, rows);
  out.add_fields({{"variants", variant_fields(compilation)}});
}

void add_variants(const LibraryInfo& library, Printout& out) {
  const auto listed = library.metadata.find(kVariantsKey);
  if (listed == library.metadata.end()) return;
  const auto names = listed->second | std::views::split(',') | std::ranges::to<std::vector<std::string>>();
  out.add_line("That is one of its variants: " + join(names, ", "), {{"variant_names", names}});
}

}  // namespace tilewright
