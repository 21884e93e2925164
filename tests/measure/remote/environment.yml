# What stands in for boards. Only the tests that use these fetch them.
name: tilewright-machines
channels:
  - conda-forge
dependencies:
  - qemu-execve-aarch64
  - openssh
