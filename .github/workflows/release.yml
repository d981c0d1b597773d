# Builds the archives as tools/release.sh does, and the same wheels with cibuildwheel, which tries each on its own system.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read

jobs:
  archives:
    runs-on: ubuntu-24.04
    container: debian:12
    steps:
      - uses: actions/checkout@v4
      - run: tools/release.sh
      - uses: actions/upload-artifact@v4
        with:
          name: archives
          path: |
            dist/*.tar.gz
            dist/*.zip
      - uses: actions/upload-artifact@v4
        with:
          name: sources
          path: build-release/sources

  wheels:
    needs: archives
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x86_64, machine: ubuntu-24.04 }
          - { platform: linux-aarch64, machine: ubuntu-24.04-arm }
          - { platform: windows-x86_64, machine: windows-2022 }
          - { platform: macos-arm64, machine: macos-14 }
    runs-on: ${{ matrix.machine }}
    env:
      PT2BRIDGE_PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: sources
          path: build-release/sources
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install cibuildwheel==4.4.0
      - run: python -m cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.platform }}
          path: dist/*.whl
