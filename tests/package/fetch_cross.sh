#!/usr/bin/env bash
# FetchContent in a cross build makes a second build of the tool, for the host.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

make_fetching_project
build_project "my app" out -DURL="$url" -DHalide_DIR="${Halide_DIR:?}" \
  --toolchain "$checkout/cmake/aarch64-linux-gnu.cmake"
expect_equal "$(qemu-aarch64 -L /usr/aarch64-linux-gnu out/minimal)" "$box_sums"
