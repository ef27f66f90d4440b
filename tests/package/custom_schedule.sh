#!/usr/bin/env bash
# A schedule outside the tree is built against the installed package, verified and timed.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

example="$prefix/share/doc/convc/examples/custom_schedule"
build_project "$example" out -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON
out/my_convc targets | grep "one output row"
out/my_convc verify "$example/layer.json" --target rows --set columns=5 --threads 2
out/my_convc bench "$example/layer.json" --target rows --seconds 0.01 --json >times.json
grep '"schedule": "rows".*columns=1' times.json
if out/my_convc explain "$example/layer.json" --target rows --set columns=99 2>error; then
  fail "an illegal knob was accepted"
fi
grep "1 to 16" error
sed 's/"kernel"/"algorithm": "winograd", "kernel"/' "$example/layer.json" >declined.json
out/my_convc verify declined.json --target rows | grep "The schedule x86-avx2 ran"
