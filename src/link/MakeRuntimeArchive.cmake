# cmake -DCOMPILER=gcc -DLLVM_PROGRAMS=DIR -DRUNTIME=libtw_runtime.a -DDRIVER=libtw_driver.a -DEMULATOR=libtw_emulator.a
#       -DFOLDER=DIR -P MakeRuntimeArchive.cmake
#
# Fills FOLDER with what a model is linked with. runtime.a holds the runtime, the routines, and the parts of the C++
# library that they use; a model takes only the members that it needs. The stubs stand in for the C libraries. They have
# the symbol versions of an old glibc, because the compiler's own would be demanded of every machine that runs a model.
cmake_minimum_required(VERSION 3.25)
set(oldest_glibc 2.17)

function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${FOLDER} OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

# Sets `output` to the path of one of the compiler's files.
macro(locate name)
  run(${COMPILER} -print-file-name=${name})
endmacro()

# Makes STUB.stub, which has those of `needed` that the library `source` has and whose names match `pattern`.
function(make_stub stub soname source pattern)
  locate(${source})
  run(${LLVM_PROGRAMS}/llvm-nm --dynamic --defined-only ${output})
  set(code "")
  set(versions "")
  foreach(symbol IN LISTS needed)
    string(REGEX MATCHALL " [A-Za-z] ${symbol}@+GLIBC_[0-9.]+" entries "${output}")
    set(newest 0)
    foreach(entry IN LISTS entries)
      string(REGEX MATCH "^ (.).*GLIBC_(.*)" _ "${entry}")
      if(CMAKE_MATCH_2 VERSION_LESS_EQUAL oldest_glibc AND CMAKE_MATCH_2 VERSION_GREATER newest)
        set(kind ${CMAKE_MATCH_1})
        set(newest ${CMAKE_MATCH_2})
      endif()
    endforeach()
    if(newest STREQUAL 0 OR NOT symbol MATCHES "${pattern}")
      continue()
    endif()
    list(APPEND versions ${newest})
    string(APPEND in_${newest} "${symbol}; ")
    if(kind MATCHES "[TWi]")
      string(APPEND code "void ${symbol}(void) {}\n")
    else()
      string(APPEND code "char ${symbol}[8];\n")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES versions)
  set(script "")
  foreach(version IN LISTS versions)
    string(APPEND script "GLIBC_${version} { ${in_${version}}};\n")
  endforeach()
  file(WRITE ${FOLDER}/stub.c "${code}")
  file(WRITE ${FOLDER}/stub.map "${script}STUB { local: *; };\n")
  run(${COMPILER} -c -w -fPIC -fno-builtin stub.c)
  run(${LLVM_PROGRAMS}/ld.lld -shared -soname ${soname} --version-script stub.map stub.o -o ${stub}.stub)
  file(REMOVE ${FOLDER}/stub.c ${FOLDER}/stub.map ${FOLDER}/stub.o)
endfunction()

file(MAKE_DIRECTORY ${FOLDER})
foreach(name crtbeginS.o crtendS.o)
  locate(${name})
  run(${LLVM_PROGRAMS}/llvm-objcopy --strip-debug ${output} ${name})
endforeach()

set(archives ${RUNTIME})
foreach(name libstdc++.a libgcc.a libgcc_eh.a libc_nonshared.a)
  locate(${name})
  list(APPEND archives ${output})
endforeach()
# Last, or their copy of a template of the C++ library could be chosen, and bring the emulator into a CPU's model.
list(APPEND archives ${DRIVER} ${EMULATOR})
# A trial link with every routine shows which members can ever be needed. They are taken out by name, so no two
# sources of one library may share theirs.
run(${LLVM_PROGRAMS}/ld.lld -r --trace -u twmodel_run --undefined-glob=_ZN10tilewright8routines* ${archives} -o all.o)
string(REPLACE "\n" ";" trace "${output}")
set(members "")
foreach(line IN LISTS trace)
  string(REGEX MATCH "^(.*)\\((.*)\\)$" _ "${line}")
  list(LENGTH members number) # Two archives may have members of one name.
  list(APPEND members ${number}-${CMAKE_MATCH_2})
  run(${LLVM_PROGRAMS}/llvm-ar x ${CMAKE_MATCH_1} ${CMAKE_MATCH_2})
  file(RENAME ${FOLDER}/${CMAKE_MATCH_2} ${FOLDER}/${number}-${CMAKE_MATCH_2})
endforeach()
file(REMOVE ${FOLDER}/runtime.a)
run(${LLVM_PROGRAMS}/llvm-ar rcsD runtime.a ${members})
run(${LLVM_PROGRAMS}/llvm-objcopy --strip-debug runtime.a)
run(${CMAKE_COMMAND} -E rm ${members})

run(${LLVM_PROGRAMS}/llvm-nm --undefined-only --just-symbol-name all.o crtbeginS.o)
string(REGEX MATCHALL "[A-Za-z_][A-Za-z0-9_]*" needed "${output}")
list(REMOVE_DUPLICATES needed)

run(${LLVM_PROGRAMS}/llvm-readelf --file-header all.o)
file(REMOVE ${FOLDER}/all.o)
if(output MATCHES "X86-64")
  set(loader ld-linux-x86-64.so.2)
else()
  set(loader ld-linux-aarch64.so.1)
endif()
make_stub(ld ${loader} ${loader} ".")
make_stub(libm libm.so.6 libm.so.6 ".")
# The linker takes a symbol from the first stub that has it, and libpthread repeats many of the C library's.
make_stub(libpthread libpthread.so.0 libpthread.so.0 "^_*pthread_")
make_stub(libc libc.so.6 libc.so.6 ".")
