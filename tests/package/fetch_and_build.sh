#!/usr/bin/env bash
# FetchContent downloads Halide and builds the tool, whose package then outlives all its sources.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

make_fetching_project
unset Halide_DIR Halide_ROOT
build_project "my app" out -DURL="$url" -DCONVC_INSTALL=ON
expect_equal "$(out/minimal)" "$box_sums"

prefix="$work/moved prefix"
cmake --install out --prefix "$work/first prefix" >/dev/null
mv "first prefix" "$prefix"
rm -rf out repository "my app"
build_project "$prefix/share/doc/convc/examples/minimal" minimal
expect_equal "$(minimal/minimal)" "$box_sums"
