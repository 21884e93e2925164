tilewright_library(target PUBLIC tw_support nlohmann_json::nlohmann_json PRIVATE tw_runtime)
