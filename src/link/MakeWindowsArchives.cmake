# Takes the arguments of MakeRuntimeArchive.cmake, and fills FOLDER with what a DLL is linked with: the runtime,
# MinGW's start-up code and static libraries, and the import libraries of the system's DLLs.
cmake_minimum_required(VERSION 3.25)

function(copy_stripped source name)
  execute_process(COMMAND ${LLVM_PROGRAMS}/llvm-objcopy --strip-debug ${source} ${FOLDER}/${name} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(MAKE_DIRECTORY ${FOLDER})
copy_stripped(${RUNTIME} runtime.a)
copy_stripped(${DRIVER} driver.a)
copy_stripped(${EMULATOR} emulator.a)
foreach(name dllcrt2.o libstdc++.a libgcc.a libgcc_eh.a libmingw32.a libmingwex.a libucrt.a libkernel32.a libsynchronization.a)
  execute_process(COMMAND ${COMPILER} -print-file-name=${name} OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
  copy_stripped(${path} ${name})
endforeach()
