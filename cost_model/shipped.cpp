#include "cost_model/cost_model.h"

asm(".pushsection .rodata\n"
    "tilewright_cost_model_begin: .incbin \"" TILEWRIGHT_SHIPPED_MODEL
    "\"\n"
    "tilewright_cost_model_end:\n"
    ".popsection");
extern "C" const char tilewright_cost_model_begin;
extern "C" const char tilewright_cost_model_end;

namespace tilewright {

std::string_view shipped_cost_model_file() { return {&tilewright_cost_model_begin, &tilewright_cost_model_end}; }

}  // namespace tilewright
