# Builds and tests what a release ships, and keeps it as artifacts. It publishes nothing.
name: Release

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
  CARGO_INCREMENTAL: 0
  RUSTUP_TOOLCHAIN: "1.95"
  MATURIN: maturin[zig]>=1.9,<2

jobs:
  build:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          # zig links against glibc 2.17, whatever the runner has.
          - { name: linux-x86_64, runner: ubuntu-22.04, wheel: --zig --compatibility manylinux2014 }
          - { name: linux-aarch64, runner: ubuntu-22.04-arm, wheel: --zig --compatibility manylinux2014 }
          - { name: macos-aarch64, runner: macos-15 }
          - { name: windows-x86_64, runner: windows-2025, suffix: .exe }
    steps:
      # Tests compare files byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: pip install "$MATURIN"

      - name: Build the wheel
        run: maturin build --locked --release --out dist ${{ matrix.wheel }}
      - name: Train with the wheel
        run: scripts/check-package dist/*.whl

      - name: Build the command
        run: cargo build --locked --release --package tolman-cli
      - name: Train with the command
        run: target/release/tolman train ppo CartPole-v1 --steps 8192 --out "$RUNNER_TEMP/run"
      - name: Pack the command
        run: tar -czf dist/tolman-${{ matrix.name }}.tar.gz LICENSE-* -C target/release tolman${{ matrix.suffix }}

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: dist
      - name: Test the crates
        run: cargo test --locked --no-fail-fast

  source:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: pip install "$MATURIN"

      - run: maturin sdist --out dist
      - run: scripts/check-package dist/*.tar.gz
      - run: scripts/publish --dry-run
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: dist
