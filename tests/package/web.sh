#!/usr/bin/env bash
# Builds the examples of web pages as they are installed, and uses them in a browser.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

examples="$prefix/share/doc/convc/examples"
package=$(dirname "$(find "$prefix" -name convc-config.cmake)")
for example in web noise_gate; do
  build_project "$examples/$example" "$example" --toolchain "$package/wasm32-wasi.cmake" \
    -Dconvc_DIR="$package" -DCMAKE_BUILD_TYPE=Release
done
"$CONVC_PYTHON" "$checkout/tests/package/web_upscaler.py" web/site "$prefix/bin/convc" \
  "$examples/upscaler/enlarger.onnx"
"$CONVC_PYTHON" "$checkout/tests/package/web_noise_gate.py" noise_gate/site "$prefix/bin/convc" \
  "$examples/noise_gate"
