find_package(CLI11 REQUIRED)
find_package(inja REQUIRED)
find_package(tomlplusplus REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp ../regress/*.cpp ../report/*.cpp)
add_executable(tune ${sources})
target_include_directories(tune PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tune PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json pantor::inja tomlplusplus::tomlplusplus)
target_link_libraries(tune PRIVATE tw_search tw_compiler tw_database tw_measure tw_codegen tw_frontend tw_target tw_emulator_files)

set_source_files_properties(main.cpp command_line.cpp PROPERTIES COMPILE_DEFINITIONS
                            TILEWRIGHT_VERSION="${PROJECT_VERSION}")
# Optimising CLI11, toml++ and inja takes long and gains nothing.
set_source_files_properties(command_line.cpp ../regress/suite.cpp ../report/page.cpp PROPERTIES COMPILE_OPTIONS -O0)
