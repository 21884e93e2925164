tilewright_library(target PUBLIC tw_ir tw_support tw_emulator_files nlohmann_json::nlohmann_json PRIVATE tw_runtime)
