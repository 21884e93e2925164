# The worker as a program of its own. A tuner starts it on its own machine, and users copy it to others.
tilewright_own_files(sources *.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(tw_worker_parts OBJECT ${sources})
tilewright_headers(tw_worker_parts PUBLIC)
target_link_libraries(tw_worker_parts PUBLIC tw_worker)
add_executable(tilewright_worker main.cpp)
target_link_libraries(tilewright_worker PRIVATE tw_worker_parts)
if(TILEWRIGHT_SANITIZE)
  # Sanitizers need a dynamic program, and this build shares lib/tilewright with a plain one.
  target_compile_definitions(tw_worker INTERFACE TILEWRIGHT_SANITIZED_WORKER="${PROJECT_BINARY_DIR}/bin/tilewright_worker")
elseif(WIN32)
  target_link_options(tilewright_worker PRIVATE -static -s -Wl,--gc-sections -Wl,--no-insert-timestamp)
  set_target_properties(tilewright_worker PROPERTIES OUTPUT_NAME worker RUNTIME_OUTPUT_DIRECTORY
                        ${PROJECT_BINARY_DIR}/lib/tilewright/${PLATFORM})
else()
  # The C++ library refers to the thread functions only weakly, which does not get them into a static program.
  set(thread_functions create detach join once key_create key_delete getspecific setspecific mutex_lock mutex_unlock
                       cond_wait cond_broadcast)
  list(TRANSFORM thread_functions PREPEND -Wl,-u,pthread_)
  target_link_options(tilewright_worker PRIVATE -static -s -Wl,--gc-sections ${thread_functions})
  # Only a dynamic program can load a driver. This one needs nothing but glibc.
  target_compile_definitions(tilewright_worker PRIVATE TILEWRIGHT_STATIC_GLIBC)
  add_executable(tilewright_dynamic_worker main.cpp)
  target_link_libraries(tilewright_dynamic_worker PRIVATE tw_worker_parts)
  target_link_options(tilewright_dynamic_worker PRIVATE -static-libstdc++ -static-libgcc -s -Wl,--gc-sections)
  add_dependencies(tilewright_worker tilewright_dynamic_worker)
  set_target_properties(tilewright_worker PROPERTIES OUTPUT_NAME worker)
  set_target_properties(tilewright_dynamic_worker PROPERTIES OUTPUT_NAME dynamic-worker)
  set_target_properties(tilewright_worker tilewright_dynamic_worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                        ${PROJECT_BINARY_DIR}/lib/tilewright/${CMAKE_SYSTEM_PROCESSOR})
endif()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # Only for the CPU's name, which has to be the one that the tool would give. LLVM's CMake targets would bring
  # shared libraries.
  find_package(LLVM 22.1 REQUIRED CONFIG)
  target_include_directories(tw_worker_parts SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
  target_link_libraries(tw_worker_parts PUBLIC $<TARGET_FILE:LLVMTargetParser> $<TARGET_FILE:LLVMSupport>
                        $<TARGET_FILE:LLVMDemangle>)
endif()
