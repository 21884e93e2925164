tilewright_library(ir PUBLIC tw_runtime tw_support)
# The search builds millions of expressions, and the interpreter folds whole weights.
target_compile_options(tw_ir PRIVATE -O2)
