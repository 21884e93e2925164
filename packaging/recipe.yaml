# rattler-build build --recipe packaging/recipe.yaml
package:
  name: tilewright
  version: "0.1.0"

source:
  path: ..

build:
  python:
    version_independent: true  # The Python packages are pure, and reach libraries through ctypes.
  dynamic_linking:
    binary_relocation: [bin/*]  # The stubs in lib/tilewright are linked against, and never loaded.
  script:
    # conda's flags would change the runtime, and the package would build other bytes than a checkout does.
    - unset CFLAGS CXXFLAGS CPPFLAGS
    - cmake -S . -B build-package -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=OFF
      -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_PREFIX_PATH="$PREFIX"
    - cmake --build build-package --parallel "$CPU_COUNT"
    - cmake --install build-package
    - cp -r python/* "$SP_DIR"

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
    - onnxruntime-cpp 1.24.2 *cpu
    - python 3.11.*
  run:
    - ${{ pin_compatible("libonnx", upper_bound="x.x") }}
    - ${{ pin_compatible("libxgboost", upper_bound="x") }}
    - python >=3.11
    - numpy
  ignore_run_exports:
    from_package:
      - python
      - llvmdev  # It is linked statically.
      - onnxruntime-cpp  # Only its headers are used.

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
