#!/usr/bin/env bash
# CPack's archive works wherever it is unpacked.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

cpack --config "$build/CPackConfig.cmake" -B .
prefix="$work/unpacked here"
mkdir "$prefix"
tar --extract --file convc-*.tar.gz --directory "$prefix" --strip-components 1
build_project "$checkout/examples/minimal" minimal
expect_equal "$(minimal/minimal)" "$box_sums"
