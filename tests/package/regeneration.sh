#!/usr/bin/env bash
# A library is generated again when one of its inputs changes, and only then.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

mkdir app
convc="$prefix/bin/convc"
"$convc" import "$checkout/examples/onnx_model/edges.onnx" -o "app/my model"
touch app/tuning.json
cat >app/CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.20)
project(app C)
find_package(convc REQUIRED)
convc_add_library(net SPEC "my model/edges.json" TARGET host TUNING tuning.json
                  OPTIONS --kernel strength)
END

# A package of its own, whose tool can be touched, logs its arguments, and compiles only once.
mkdir -p package/bin
cp -rs "$prefix"/lib* "$prefix/include" package
ln -s "$prefix/bin/convc-generators" package/bin
cp --remove-destination -r "$(find "$prefix" -type d -name cmake)" package/lib*/
cat >package/bin/convc <<'END'
#!/bin/sh -e
echo "$@" >>"$LOG"
output="$PWD/../out/net.convc.new"
[ -d "$SAVED" ] || {
  "$REAL" compile "$2" --kernel strength -o "$output" --depfile "$output/inputs.d"
  mv "$output" "$SAVED"
}
cp -r "$SAVED" "$output"
END
chmod +x package/bin/convc
export LOG="$work/log" SAVED="$work/saved" REAL="$convc"
prefix="$work/package"

# expect_runs COUNT FILE: how often the tool runs after the file is touched.
expect_runs() {
  : >"$LOG"
  touch "$2"
  cmake --build out >/dev/null
  expect_equal "$(wc -l <"$LOG") after $2" "$1 after $2"
}

for CMAKE_GENERATOR in Ninja "Unix Makefiles"; do
  rm -rf out
  build_project app out
  grep -F -e "--tuning $work/app/tuning.json" "$LOG"
  expect_runs 0 app/unrelated
  expect_runs 0 app/CMakeLists.txt
  expect_runs 1 "app/my model/edges.json"
  expect_runs 1 "app/my model/edges.strength.weights.npy"
  expect_runs 1 app/tuning.json
  expect_runs 1 package/bin/convc
  expect_runs 0 app/unrelated
done
