# pip puts this folder in the Python environment's share/, where CMake looks. Each file here includes the real one of its
# name, in site-packages.
macro(_tilewright_forward name)
  file(GLOB _tilewright_files
       "${CMAKE_CURRENT_LIST_DIR}/../../../lib*/python3*/*-packages/tilewright/_tool/lib/cmake/Tilewright/${name}")
  if(NOT _tilewright_files)
    message(FATAL_ERROR "Tilewright is not in this Python environment's site-packages. "
                        "Add its folder tilewright/_tool to CMAKE_PREFIX_PATH.")
  endif()
  list(GET _tilewright_files 0 _tilewright_file)
  include("${_tilewright_file}")
endmacro()
