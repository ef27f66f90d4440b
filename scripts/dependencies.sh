# Sourced by the other scripts. Moves to the checkout's root, and installs what is missing.
# shellcheck shell=bash

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
venv="$PWD/.deps/venv"
PATH="$venv/bin:$PATH"

is_installed() {
  [[ "$(dpkg-query --show --showformat='${db:Status-Status} ' "$1" 2>/dev/null)" =~ (^| )installed ]]
}

# need_packages NAME...: Debian packages. "a|b" means a where the distribution has it, or else b.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get, so these are taken to be installed: $*" >&2
    return
  fi
  local name missing=() chosen=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  for name in "$@"; do
    is_installed "${name%|*}" || { ! is_offered "${name%|*}" && is_installed "${name#*|}"; } ||
      missing+=("$name")
  done
  ((${#missing[@]})) || return 0

  echo "Installing with apt-get: ${missing[*]//|/ or }" >&2
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  for name in "${missing[@]}"; do
    if is_offered "${name%|*}"; then chosen+=("${name%|*}"); else chosen+=("${name#*|}"); fi
    if [[ "$name" == llvm-22-dev* ]] && ! is_offered "${chosen[-1]}"; then
      echo "This distribution has no LLVM 21 or 22: add https://apt.llvm.org, or set LLVM_DIR." >&2
      return 1
    fi
  done
  "${apt[@]}" install --yes --no-install-recommends "${chosen[@]}"
}

is_offered() {
  [[ -n "$(apt-cache madison "$1")" ]]
}

# need_wheels NAME...: Python wheels, at the versions in wheels.txt.
need_wheels() {
  if [[ ! -x "$venv/bin/pip" ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    python3 -m venv "$venv"
  fi
  local pip=("$venv/bin/python" -m pip install --quiet --disable-pip-version-check
    --constraint scripts/wheels.txt)
  "${pip[@]}" --no-index "$@" 2>/dev/null && return
  echo "Installing into ${venv#"$PWD/"}: $*" >&2
  "${pip[@]}" "$@"
}

# What the tool needs. Halide_DIR or Halide_ROOT names a Halide 21 to use instead of the wheel, and
# LLVM_DIR an LLVM 21 or 22 to use instead of the distribution's.
need_build_dependencies() {
  local llvm=()
  [[ -n "${LLVM_DIR:-}" ]] || llvm=('llvm-22-dev|llvm-21-dev')
  need_packages g++ libcli11-dev libfmt-dev nlohmann-json3-dev libonnx-dev libprotobuf-dev \
    libflatbuffers-dev libminizip-dev libstb-dev libexif-dev libmimalloc-dev libzstd-dev \
    zlib1g-dev "${llvm[@]}"
  if [[ -n "${Halide_DIR:-}${Halide_ROOT:-}" ]]; then
    need_wheels cmake ninja
  else
    need_wheels cmake ninja halide
  fi
}

# These run x86, Arm, OpenCL and WebAssembly code.
need_test_dependencies() {
  need_packages catch2 clang git make libpng-dev libonnx-testdata g++-aarch64-linux-gnu qemu-user \
    ocl-icd-opencl-dev opencl-c-headers pocl-opencl-icd oclgrind libgdk-pixbuf-2.0-dev \
    libsndfile1-dev pkg-config lld wasi-libc libclang-rt-dev-wasm32 nodejs
  need_wheels ai-edge-litert numpy onnx onnxruntime opencv-python-headless pillow
}

need_system_dependencies() {
  need_packages llvm libc++-dev-wasm32 clang-tools emscripten chromium g++-mingw-w64-x86-64-win32 \
    wine wine64 musl-tools bochs bochs-term bochsbios vgabios
  command -v javac >/dev/null || need_packages default-jdk-headless
  need_wheels huggingface_hub
}
