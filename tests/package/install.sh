#!/usr/bin/env bash
# Installs the package for the other tests, moves it, and shows that it needs nothing outside it.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

rm -rf "$prefix"
cmake --install "$build" --prefix "$work/first prefix" >/dev/null
mv "$work/first prefix" "$prefix"

if grep -rIlF -e "$checkout" -e "$build" "$prefix"; then fail "these files name the checkout"; fi
if readelf --dynamic "$prefix/bin/convc" | grep -F "$checkout"; then fail "the RPATH does"; fi
libraries=$(ldd "$prefix/bin/convc")
for library in libHalide libconvc_llvm libonnx_proto libprotobuf; do
  grep -F "$library.so" <<<"$libraries" | grep -F "=> $prefix/" || fail "$library is not carried"
done
if grep libLLVM <<<"$libraries"; then fail "the tool needs LLVM"; fi
expect_equal "$("$prefix/bin/convc" --version)" "$("$build/bin/convc" --version)"
