# The installed tree can be moved, because its parts find each other by relative paths.
include(CMakePackageConfigHelpers)

set(installed_targets tune tilewright)

# In the build too: CMake would pad that path with empty entries, which mean the working directory.
set_target_properties(${installed_targets} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib" INSTALL_RPATH_USE_LINK_PATH TRUE
                                                      BUILD_WITH_INSTALL_RPATH TRUE)
# The float16 conversions then come from libgcc.a. A wheel uses the system's libgcc_s, which may be too old to have them.
set_property(TARGET ${installed_targets} APPEND PROPERTY LINK_OPTIONS -lgcc)

install(TARGETS tune DESTINATION bin)
install(TARGETS tilewright DESTINATION lib)
install(DIRECTORY include/tilewright DESTINATION include)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/tilewright DESTINATION lib USE_SOURCE_PERMISSIONS)

write_basic_package_version_file(TilewrightConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES cmake/TilewrightConfig.cmake ${PROJECT_BINARY_DIR}/TilewrightConfigVersion.cmake
        DESTINATION lib/cmake/Tilewright)
