#!/usr/bin/env bash
# convc_add_library chooses the system and the target from the toolchain.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

package=$(dirname "$(find "$prefix" -name convc-config.cmake)")
export WINEPREFIX="$work/wine" WINEDEBUG=-all

# expect_choice BUILD TARGET SYSTEM
expect_choice() {
  expect_equal "$(grep -E '^  "(target|system)"' "$1/blur.convc/blur.manifest.json" | tr -d ' \n')" \
    "\"target\":\"$2\",\"system\":\"$3\","
}

build_project "$checkout/examples/minimal" mingw -Dconvc_DIR="$package" \
  --toolchain "$package/x86_64-w64-mingw32.cmake"
expect_choice mingw x86 windows
expect_equal "$(wine mingw/minimal.exe | tr -d '\r')" "$box_sums"

emcmake cmake -S "$checkout/examples/minimal" -B emscripten -Dconvc_DIR="$package" \
  -DCMAKE_EXE_LINKER_FLAGS=-sSINGLE_FILE
cmake --build emscripten
expect_choice emscripten wasm wasm
expect_equal "$(node emscripten/minimal.js)" "$box_sums"

# A project that sets its library's options and installs it. It links nothing, so clang alone
# stands in for their toolchains.
mkdir library
cp "$checkout/examples/minimal/blur.json" library
cat >library/CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.20)
project(library CXX)
find_package(convc REQUIRED)
convc_add_library(blur SPEC blur.json ${MORE})
target_compile_options(blur PRIVATE -O3)
install(TARGETS blur)
CMAKE

# choose BUILD SYSTEM_NAME PROCESSOR TRIPLE [CMAKE ARGUMENT]...
choose() {
  cmake -S library -B "$1" -Dconvc_DIR="$package" -DCMAKE_SYSTEM_NAME="$2" \
    -DCMAKE_SYSTEM_PROCESSOR="$3" -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_COMPILER_TARGET="$4" \
    -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY "${@:5}"
  cmake --build "$1"
  cmake --install "$1" --prefix "$1/installed"
}

# The version 1 tells CMake that the toolchain has set everything up, as the NDK's file does.
choose android Android aarch64 aarch64-none-linux-android24 -DCMAKE_SYSTEM_VERSION=1
expect_choice android arm android
cmp android/installed/lib/libblur.a android/blur.convc/libblur.a

mkdir iPhoneOS.sdk
choose ios iOS arm64 arm64-apple-ios -DCMAKE_OSX_ARCHITECTURES=arm64 \
  -DCMAKE_OSX_DEPLOYMENT_TARGET=15.2 -DCMAKE_OSX_SYSROOT="$PWD/iPhoneOS.sdk" \
  -DCMAKE_INSTALL_NAME_TOOL=true
expect_choice ios arm ios
expect_equal "$(llvm-objdump -m --private-headers ios/libblur.a | grep minos | sort -u | xargs)" \
  "minos 15.2"

choose msvc Windows AMD64 x86_64-pc-windows-msvc \
  -DCMAKE_CXX_COMPILER="$(dirname "$(realpath "$(command -v clang)")")/clang-cl"
expect_choice msvc x86 windows

# A stored plan of the cpp target still gets that target.
"$prefix/bin/convc" compile library/blur.json --target cpp -o old
choose planned Windows AMD64 "" -DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++ \
  -DMORE="PLAN;$PWD/old/blur.manifest.json"
expect_choice planned cpp linux

# So does any other plan, and a system among the options gets its own processor.
"$prefix/bin/convc" compile library/blur.json --target arm-neon -o old
cp -r library native
sed -i '/^target_compile_options/,$d' native/CMakeLists.txt
build_project native native_build -DMORE="PLAN;$PWD/old/blur.manifest.json"
expect_choice native_build arm-neon linux
build_project native native_build -DMORE="OPTIONS;--system;android"
expect_choice native_build arm android
