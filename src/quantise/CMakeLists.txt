tilewright_library(quantise PUBLIC tw_frontend PRIVATE nlohmann_json::nlohmann_json)
