// Reads the rows of an embedding from the panels of the product that it is tied to.
#include "schedules/templates/panels/format.h"
#include "schedules/templates/template.h"

namespace tilewright {
namespace {

class LookupTemplate final : public KernelTemplate {
 public:
  LookupTemplate(const Context& context, PackedLookup lookup) : context_(context), lookup_(std::move(lookup)) {}

  std::string_view name() const override { return "lookup"; }

  Kernel lower(const Schedule& /*schedule*/) const override {
    const auto [type, shape] = context_.workload.task->output();
    const auto& [step, column, choice, weights] = lookup_;
    const Exprs rows = axes_but(shape, {step});
    KernelWriter out(context_);
    PanelFormat format(weights, 0, column, step, context_);
    format.pack(out);
    out.run(product(extents_of(rows)), [&](const Expr& row) {
      Bindings at = digits_of(row, rows);
      const Expr chosen = out.index("chosen", out.evaluated(substitute(choice, at)), extent_of(column));
      const PanelFormat::Place place{out, floor_div(chosen, format.width()), floor_mod(chosen, format.width())};
      out.loop("step", extent_of(step), [&](const Expr& each) {
        const Expr position = format.position_of(at[step->name] = each);
        out.store_output(substitute(axes_of(shape), at),
                         cast(type, format.unscaled(place, position) * format.scale(place, position)));
      });
    });
    return std::move(out).finish();
  }

 private:
  const Context& context_;
  PackedLookup lookup_;
};

}  // namespace

std::unique_ptr<KernelTemplate> lookup_template(const Context& context) {
  const std::optional<PackedLookup> lookup = packed_lookup_in(*context.workload.task);
  return lookup ? std::make_unique<LookupTemplate>(context, *lookup) : nullptr;
}

}  // namespace tilewright
