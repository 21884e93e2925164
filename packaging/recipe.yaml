# rattler-build build --recipe packaging/recipe.yaml
package:
  name: tilewright
  version: "0.1.0"

source:
  path: ..

build:
  python:
    version_independent: true  # The Python package is pure, and reaches libraries through ctypes.
  dynamic_linking:
    binary_relocation: [bin/*]  # The stubs in lib/tilewright are linked against, and never loaded.
  script:
    # conda's flags would change the runtime, and the package would build other bytes than a checkout does.
    - unset CFLAGS CXXFLAGS CPPFLAGS
    - cmake -S . -B build-package -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=OFF
      -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_PREFIX_PATH="$PREFIX"
    - cmake --build build-package --parallel "$CPU_COUNT"
    - cmake --install build-package
    - $PYTHON -m pip install . --no-deps --no-build-isolation

requirements:
  build:
    - gxx_linux-64 15.*
    - sysroot_linux-64 2.28.*
    - cmake
    - ninja
  host:
    - lld 22.*
    - llvmdev 22.*
    - libonnx 1.22.*
    - libprotobuf
    - libabseil
    - libxgboost * cpu*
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
    - python 3.11.*
    - pip
    - setuptools
  run:
    - lld 22.*
    - llvm-tools 22.*
    - libllvm22
    - ${{ pin_compatible("libonnx", upper_bound="x.x") }}
    - ${{ pin_compatible("libxgboost", upper_bound="x") }}
    - python >=3.11
    - numpy
  ignore_run_exports:
    from_package:
      - python

tests:
  - files:
      source:
        - examples/convnet.onnx
    script:
      - tune examples/convnet.onnx --trials 20 -o convnet.so
      - python -c "import tilewright; print(tilewright.InferenceSession('convnet.so').get_inputs())"
      - test -f "$PREFIX/lib/cmake/Tilewright/TilewrightConfig.cmake"

about:
  summary: An auto-tuning compiler for ONNX models
