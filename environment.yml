# Everything that building, testing and linting Tilewright needs. scripts/tune and scripts/test create it.
name: tilewright
channels:
  - conda-forge
dependencies:
  # Build
  - cxx-compiler
  - sysroot_linux-64=2.28  # The oldest glibc that the wheel runs on.
  - cmake
  - ninja
  - ccache
  - lld=22
  # Libraries
  - llvmdev=22
  - libonnx=1.22
  - libprotobuf
  - libxgboost=*=cpu*
  - libsqlite
  - cli11
  - nlohmann_json
  - inja
  - tomlplusplus
  - xxhash
  - libzip
  - zlib
  - zstd
  - libxml2-devel
  - onnxruntime-cpp=1.24.2=*cpu  # Only its headers go into the execution provider.
  # Tests
  - gtest
  - gmock
  - python=3.11
  - numpy
  - onnx=1.22
  - onnxruntime=*=*cpu*
  - sympy  # For the quantiser that makes the int8 benchmark models.
  - pytest
  - pip
  - setuptools
  - make
  - compiler-rt=22  # libFuzzer and the sanitizers.
  # Linters
  - clang-tools=22
  - clang-22  # For the built-in headers that clang-tidy needs.
  - ruff
  - mypy
  - shellcheck
  - actionlint
