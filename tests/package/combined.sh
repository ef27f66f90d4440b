#!/usr/bin/env bash
# Links several convc libraries and a Halide pipeline, in a folder with a space in its name.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

cp -r "$checkout/tests/package/combined" "my app"
cp "$checkout/examples/onnx_model/edges.onnx" "my app"
build_project "my app" "my app/its build" -DHalide_DIR="${Halide_DIR:?}" -DMODEL=edges.onnx
expect_equal "$("my app/its build/app")" $'3\n4\n5'
