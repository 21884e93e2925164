# The browser in which the report is tested. Only that test fetches it.
name: tilewright-browser
channels:
  - conda-forge
dependencies:
  - firefox
  - geckodriver
  - gtk3
  - alsa-lib
