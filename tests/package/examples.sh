#!/usr/bin/env bash
# Builds and runs the examples of single layers as they are installed.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

for example in minimal onnx_model opencl_chain; do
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

# The project's flags reach the archive's C parts.
build_project "$checkout/examples/minimal" flagged -DCMAKE_C_FLAGS=-fstack-protector-all
nm flagged/blur.convc/libblur.a | grep -c __stack_chk_fail
