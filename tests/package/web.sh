#!/usr/bin/env bash
# Builds examples/web as it is installed, and uses it in a browser.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

examples="$prefix/share/doc/convc/examples"
package=$(dirname "$(find "$prefix" -name convc-config.cmake)")
build_project "$examples/web" web --toolchain "$package/wasm32-wasi.cmake" -Dconvc_DIR="$package" \
  -DCMAKE_BUILD_TYPE=Release
"$CONVC_PYTHON" "$checkout/tests/package/browser.py" web/site "$prefix/bin/convc" \
  "$examples/upscaler/enlarger.onnx"
