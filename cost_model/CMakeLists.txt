find_package(xgboost REQUIRED)
tilewright_library(cost_model PUBLIC tw_support PRIVATE xgboost::xgboost)
