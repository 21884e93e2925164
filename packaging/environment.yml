# What packing a wheel needs, beside the environment that builds the tool. scripts/wheel creates it.
name: tilewright-packaging
channels:
  - conda-forge
dependencies:
  - python=3.11
  - hatchling>=1.27
  - patchelf>=0.19  # It renames dynamic symbols.
  - pyelftools
  - auditwheel
