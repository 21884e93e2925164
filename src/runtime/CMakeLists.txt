tilewright_library(runtime PUBLIC tw_support)
# The same objects go into every built library, which should not depend on where the tool was compiled.
set_target_properties(tw_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_compile_options(tw_runtime PRIVATE -O2 -g0 -ffunction-sections -fdata-sections)
# Their loops vectorise only at this level.
file(GLOB routines routines/*.cpp)
set_source_files_properties(${routines} PROPERTIES COMPILE_OPTIONS -O3)
if(WIN32)
  target_link_libraries(tw_runtime PUBLIC synchronization)
endif()
