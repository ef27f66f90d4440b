#!/usr/bin/env bash
# Cross-builds an example for Arm with the host's tool, and runs it under emulation.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

package=$(dirname "$(find "$prefix" -name convc-config.cmake)")
build_project "$checkout/examples/minimal" arm --toolchain "$package/aarch64-linux-gnu.cmake"
grep '"target": *"arm"' arm/blur.convc/blur.manifest.json
expect_equal "$(qemu-aarch64 -L /usr/aarch64-linux-gnu arm/minimal)" "$box_sums"
