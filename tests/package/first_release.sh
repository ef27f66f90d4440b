#!/usr/bin/env bash
# A schedule and an app that were written against release 1.0 build unchanged, and give right results.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

fixture="$checkout/tests/package/first_release"
build_project "$fixture" out
out/my_convc verify "$fixture/layer.json" --target rows --set columns=5 --threads 2

build_project "${fixture}_app" app
expect_equal "$(app/minimal)" "$box_sums"

# Each forwarding header leads to one that exists.
headers="$prefix/include/convc-tool"
while read -r header; do
  sed -n 's/^#include "\(.*\/.*\)"$/\1/p' "$headers/$header" | while read -r included; do
    [[ -e "$headers/$included" || -e "$prefix/include/$included" ||
      -e "$headers/$(dirname "$header")/$included" ]] || fail "$header needs $included"
  done
done <"$fixture/headers.txt"
