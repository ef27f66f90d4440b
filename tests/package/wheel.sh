#!/usr/bin/env bash
# Installs convc from a git URL into a fresh environment, and then the wheel which pip built for that
# into another. Each runs the demo's model from Python and from the command, and serves CMake.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

make_fetching_project
unset Halide_DIR
cp "$checkout/examples/upscaler/enlarger.onnx" .

# check_installed ENVIRONMENT REQUIREMENT
check_installed() (
  "$CONVC_PYTHON" -m venv "$1"
  PATH="$PWD/$1/bin:$PATH"
  pip install --quiet --cache-dir "$work/cache" "$2"
  python -c '
import convc, numpy
small = numpy.random.default_rng(0).random((1, 3, 20, 30), numpy.float32)
numpy.save("small.npy", small)
numpy.save("from_python.npy", convc.compile("enlarger.onnx", threads=2)(small))'
  convc verify enlarger.onnx --input small.npy
  convc run enlarger.onnx --input small.npy -o from_command.npy
  python -c '
import numpy
numpy.testing.assert_allclose(numpy.load("from_python.npy"), numpy.load("from_command.npy"), atol=1e-4)'
  cmake -S "$checkout/examples/minimal" -B "$1/app"
  cmake --build "$1/app"
  expect_equal "$("$1/app/minimal")" "$box_sums"
)

# pip keeps the wheel of a URL that names a commit.
check_installed from_git "git+${url// /%20}@$(git -C repository rev-parse HEAD)"
wheel=$(find "$work/cache" -name 'convc-*.whl')
if python3 -m zipfile --list "$wheel" | grep libHalide; then fail "the wheel carries Halide"; fi
(($(stat --format %s "$wheel") < 60000000)) || fail "the wheel is over 60 MB"
check_installed from_wheel "$wheel"
