#!/usr/bin/env bash
# Builds examples/android for this machine, and calls it from Java.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

example="$prefix/share/doc/convc/examples/android"
JAVA_HOME=$(dirname "$(dirname "$(realpath "$(command -v javac)")")") build_project "$example" native
cat >Main.java <<'JAVA'
class Main {
  public static void main(String[] arguments) {
    final int[] blue = new int[24 * 16];
    java.util.Arrays.fill(blue, 0x802040c0);
    try (var enlarger = new org.example.convc.Enlarger(2)) {
      final int[] large = enlarger.enlarge(blue, 24, 16);
      System.out.print(large.length);
      for (int shift = 24; shift >= 0; shift -= 8) {
        System.out.print(" " + Math.round((large[72 * 24 + 36] >> shift & 255) / 16.0));
      }
    }
  }
}
JAVA
javac -d classes Main.java "$example/Enlarger.java"
expect_equal "$(java -Djava.library.path=native -cp classes Main)" "3456 8 2 4 12"
