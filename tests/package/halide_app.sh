#!/usr/bin/env bash
# A Halide project calls the three Generators with add_halide_library.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

build_project "$checkout/tests/package/halide_app" out -DHalide_DIR="${Halide_DIR:?}"
expect_equal "$(out/app)" $'direct: right\nwinograd: right\ntransposed: right'
if "$prefix/bin/convc-generators" -g convc_direct -o . target=host kernel=transposed \
  spec="$checkout/tests/package/halide_app/layers.json" 2>error; then
  fail "a transposed layer was taken for a direct one"
fi
grep "use the Generator convc_transposed" error
