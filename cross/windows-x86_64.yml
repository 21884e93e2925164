# What building the runtime and the worker for Windows needs. It is fetched for the first DLL.
name: tilewright-cross-windows
channels:
  - conda-forge
dependencies:
  - gxx_impl_win-64=15
  - lld=22
  - llvm-tools=22
  - cmake
  - ninja
  - ccache
  - nlohmann_json
  - xxhash
