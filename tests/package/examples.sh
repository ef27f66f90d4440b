#!/usr/bin/env bash
# Builds and runs the examples as they are installed.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

for example in minimal onnx_model opencl_chain upscaler; do
  build_project "$prefix/share/doc/convc/examples/$example" "$example"
done

expect_equal "$(minimal/minimal)" "$box_sums"
expect_equal "$(onnx_model/find_edges)" "\
................
..############..
..############..
..##........##..
..##........##..
..############..
..############..
................"
expect_equal "$(opencl_chain/opencl_chain programs)" "\
2.5 2.5 4.5 4.5
2.5 2.5 4.5 4.5
10.5 10.5 12.5 12.5
10.5 10.5 12.5 12.5"
"$build/bin/upscaler_check" upscaler/upscale
"$build/bin/upscaler_check" upscaler/upscale_opencl
if upscaler/upscale "$checkout/LICENSE" out.png 2>error; then fail "text was read as a PNG"; fi
grep "LICENSE: Not a PNG file" error
[[ ! -e out.png ]] || fail "a failure left an output"

# The project's flags reach the archive's C parts.
build_project "$checkout/examples/minimal" flagged -DCMAKE_C_FLAGS=-fstack-protector-all
nm flagged/blur.convc/libblur.a | grep -c __stack_chk_fail
