# Builds the packages and keeps them as artifacts of the run. It publishes nothing.
name: Packages

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: stable

jobs:
  crates:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - name: Install Rust
        run: rustup toolchain install stable --profile minimal
      - name: Package each crate, and build it from its archive
        run: scripts/crates
      - uses: actions/upload-artifact@v6
        with:
          name: crates
          path: target/package/*.crate
          if-no-files-found: error

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install Rust and maturin
        run: |
          rustup toolchain install stable --profile minimal
          python -m pip install --requirement requirements-wheel.txt
      - name: Make the source archive
        run: scripts/sdist dist
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  # One wheel serves every Python from 3.10 on.
  wheels:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        include:
          - runner: ubuntu-24.04
            options: --zig --compatibility manylinux_2_28
          - runner: ubuntu-24.04-arm
            options: --zig --compatibility manylinux_2_28
          - runner: macos-15
            options: --compatibility pypi
          - runner: windows-2025
            options: --compatibility pypi
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: sdist
          path: sdist
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Unpack the source, and install Rust and maturin
        run: |
          tar xf sdist/*.tar.gz --strip-components 1
          rustup toolchain install stable --profile minimal
          python -m pip install --requirement requirements-wheel.txt
      - name: Build the wheel
        run: maturin build --release --out dist ${{ matrix.options }}
      - name: Run a kernel from it
        run: |
          python -m pip install dist/*.whl
          python -c 'import rooflight as rl; assert rl.cumsum([1.0, 2.0, 3.0]).tolist() == [1, 3, 6]'
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.runner }}
          path: dist/*.whl
          if-no-files-found: error
