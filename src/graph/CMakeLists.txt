tilewright_library(graph PUBLIC tw_ir)
