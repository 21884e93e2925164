# Python for Windows, which the tests run under Wine.
name: tilewright-windows-python
channels:
  - conda-forge
dependencies:
  - python=3.12
