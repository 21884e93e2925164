# What building the runtime and the worker for Arm needs. It is fetched for the first Arm target.
name: tilewright-cross
channels:
  - conda-forge
dependencies:
  - gxx_linux-aarch64=15
  - sysroot_linux-aarch64=2.28  # Whose threads are in libpthread, as MakeRuntimeArchive.cmake expects.
  - lld=22
  - llvm-tools=22
  - cmake
  - ninja
  - ccache
  - nlohmann_json
  - xxhash
