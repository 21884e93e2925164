find_package(SQLite3 REQUIRED)
find_package(simdjson REQUIRED)
tilewright_library(database PUBLIC tw_graph tw_target
                   PRIVATE tw_frontend SQLite3::SQLite3 nlohmann_json::nlohmann_json simdjson::simdjson)
set_source_files_properties(record.cpp PROPERTIES COMPILE_DEFINITIONS TILEWRIGHT_VERSION="${PROJECT_VERSION}")
