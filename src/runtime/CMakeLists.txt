tilewright_library(runtime PUBLIC tw_support)
