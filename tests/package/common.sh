# Sourced by each test of the package. Their arguments: the checkout, its build folder, and a
# scratch folder in which install.sh leaves the package.
# shellcheck shell=bash disable=SC2034

set -euo pipefail
checkout=$1
build=$2
prefix="$3/moved prefix"
work="$3/$(basename "$0" .sh) test"
rm -rf "$work"
mkdir -p "$work"
cd "$work"
# The lint takes these projects' compile commands.
export CMAKE_GENERATOR=Ninja CMAKE_EXPORT_COMPILE_COMMANDS=ON

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect_equal ACTUAL EXPECTED
expect_equal() {
  [[ "$1" == "$2" ]] || fail $'expected\n'"$2"$'\nbut got\n'"$1"
}

# build_project SOURCE BUILD [CMAKE ARGUMENT]...
build_project() {
  cmake -S "$1" -B "$2" -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_COMPILE_WARNING_AS_ERROR=ON \
    -DCMAKE_C_FLAGS="-Wall -Wextra" "${@:3}"
  cmake --build "$2"
}

# What examples/minimal prints: the sums of 3x3 neighbours among 0 to 15.
box_sums="  10  18  24  18
  27  45  54  39
  51  81  90  63
  42  66  72  50"

# Makes "my app", which fetches convc, and a git repository of the checkout's files to fetch it from.
make_fetching_project() {
  git init --quiet --initial-branch main repository
  git -C "$checkout" ls-files -z --cached --others --exclude-standard |
    tar --create --directory "$checkout" --null --ignore-failed-read --files-from - |
    tar --extract --directory repository
  git -C repository add --all
  git -C repository -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false \
    commit --quiet --message "Copy the checkout"
  cp -r "$checkout/examples/minimal" "my app"
  cp "$checkout/tests/package/fetched/CMakeLists.txt" "my app"
  url="file://$work/repository"
}
