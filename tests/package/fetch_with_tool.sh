#!/usr/bin/env bash
# FetchContent from a git URL, with a tool that is already built.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

make_fetching_project
build_project "my app" out -DURL="$url" -DCONVC_EXECUTABLE="$prefix/bin/convc"
expect_equal "$(out/minimal)" "$box_sums"
