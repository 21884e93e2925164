tilewright_library(target PUBLIC tw_ir nlohmann_json::nlohmann_json PRIVATE tw_emulator_files)
