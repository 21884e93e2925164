# find_package(Tilewright) gives the program Tilewright::tune, the library Tilewright::compiler, and this function:
#
#   tilewright_add_model(<name> MODEL m.onnx [LOG m.jsonl] [TARGET t[,t...]] [THREADS n] [REQUIRE_TUNED]
#                        [SHARED | STATIC] [INPUT_SHAPES s...] [OPT_SHAPES s...] [DIM name=n...]
#                        [OPT_DIM name=n...] [INPUTS in.npz]
#                        [FREEZE_INITIALIZERS] [EXACT] [MAX_ERROR x] [METRIC m | METRIC_COMMAND c] [CALIBRATE dir]
#                        [HOST t] [SCALES file])
#
# It makes the library target <name>, whose header is <name>.h and whose symbols start with <name>_.
if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "Tilewright needs CMake 3.20 or later")
endif()
cmake_policy(VERSION 3.20...3.25)

if(NOT TARGET Tilewright::tune)
  add_executable(Tilewright::tune IMPORTED GLOBAL)
  add_library(Tilewright::compiler SHARED IMPORTED GLOBAL)
  get_filename_component(_tilewright_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  set_target_properties(Tilewright::tune PROPERTIES IMPORTED_LOCATION "${_tilewright_prefix}/bin/tune")
  set_target_properties(Tilewright::compiler PROPERTIES IMPORTED_LOCATION "${_tilewright_prefix}/lib/libtilewright.so"
                                                        INTERFACE_INCLUDE_DIRECTORIES "${_tilewright_prefix}/include")
  unset(_tilewright_prefix)
endif()

function(tilewright_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "REQUIRE_TUNED;FREEZE_INITIALIZERS;EXACT;SHARED;STATIC"
                        "MODEL;LOG;TARGET;HOST;THREADS;INPUTS;MAX_ERROR;METRIC;METRIC_COMMAND;CALIBRATE;SCALES"
                        "INPUT_SHAPES;OPT_SHAPES;DIM;OPT_DIM")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tilewright_add_model(${name}): unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "tilewright_add_model(${name}): no value follows ${arg_KEYWORDS_MISSING_VALUES}")
  elseif(NOT DEFINED arg_MODEL)
    message(FATAL_ERROR "tilewright_add_model(${name}): MODEL is missing")
  elseif(arg_SHARED AND arg_STATIC)
    message(FATAL_ERROR "tilewright_add_model(${name}): choose SHARED or STATIC, not both")
  endif()

  set(dependencies "")
  foreach(keyword TARGET HOST)
    if(NOT DEFINED arg_${keyword})
      continue()
    endif()
    string(REPLACE "," ";" names "${arg_${keyword}}")
    set(targets "")
    foreach(target IN LISTS names)
      string(STRIP "${target}" target)
      if(target MATCHES "[./]")  # Otherwise it is a preset.
        cmake_path(ABSOLUTE_PATH target NORMALIZE)
        list(APPEND dependencies "${target}")
      endif()
      list(APPEND targets "${target}")
    endforeach()
    list(JOIN targets "," arg_${keyword})
  endforeach()
  foreach(keyword MODEL LOG INPUTS CALIBRATE SCALES)
    if(DEFINED arg_${keyword})
      cmake_path(ABSOLUTE_PATH arg_${keyword} NORMALIZE)
      list(APPEND dependencies "${arg_${keyword}}")
    endif()
  endforeach()

  string(MAKE_C_IDENTIFIER "${name}" prefix)
  set(options "--name=${prefix}")
  foreach(value IN LISTS arg_LOG)
    list(APPEND options "--db=${value}")
  endforeach()
  string(REPLACE ";" "$<SEMICOLON>" arg_METRIC_COMMAND "${arg_METRIC_COMMAND}")  # A command is no list.
  foreach(keyword TARGET THREADS INPUTS INPUT_SHAPES OPT_SHAPES DIM OPT_DIM REQUIRE_TUNED FREEZE_INITIALIZERS EXACT
                  MAX_ERROR METRIC METRIC_COMMAND CALIBRATE HOST SCALES)
    string(TOLOWER "--${keyword}" flag)
    string(REPLACE "_" "-" flag "${flag}")
    foreach(value IN LISTS arg_${keyword})
      if(value STREQUAL "TRUE")
        list(APPEND options "${flag}")
      elseif(NOT value STREQUAL "FALSE")
        list(APPEND options "${flag}=${value}")
      endif()
    endforeach()
  endforeach()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.tilewright")
  file(MAKE_DIRECTORY "${folder}")
  if(arg_STATIC)
    set(library "${folder}/lib${name}.a")
    add_library(${name} STATIC IMPORTED GLOBAL)
    target_link_libraries(${name} INTERFACE m pthread)
  else()
    set(library "${folder}/lib${name}.so")
    add_library(${name} SHARED IMPORTED GLOBAL)
    set_target_properties(${name} PROPERTIES IMPORTED_NO_SONAME TRUE)
  endif()
  add_custom_command(
    OUTPUT "${library}" "${folder}/${name}.h"
    COMMAND Tilewright::tune build "${arg_MODEL}" -o "${library}" "--depfile=${library}.d" ${options}
    COMMAND "${CMAKE_COMMAND}" -E rename "lib${name}.h" "${name}.h"
    DEPENDS ${dependencies} "$<TARGET_FILE:Tilewright::tune>"
    DEPFILE "${library}.d"
    WORKING_DIRECTORY "${folder}"
    COMMENT "Building the model ${name}"
    VERBATIM)
  add_custom_target(${name}_build ALL DEPENDS "${library}")
  add_dependencies(${name} ${name}_build)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION "${library}" INTERFACE_INCLUDE_DIRECTORIES "${folder}")
endfunction()
