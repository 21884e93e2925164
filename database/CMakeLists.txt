find_package(SQLite3 REQUIRED)
find_package(simdjson REQUIRED)
tilewright_library(database PUBLIC tw_graph tw_target
                   PRIVATE SQLite3::SQLite3 nlohmann_json::nlohmann_json simdjson::simdjson)
