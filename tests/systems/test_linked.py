"""Archives for every system, given to that system's kind of linker and inspected."""

import json
import re
import shutil
import unittest
from pathlib import Path

from support import ROOT, TOOL, Workspace
from test_c_api import joiner

BARE = ROOT / "tests/systems/bare.c"
LLVM = Path(shutil.which("ld.lld")).resolve().parent
# 8-bit, for the dot product's instructions.
DOTS = {
    "name": "dots",
    "input": [1, 4, 4, 16],
    "out_channels": 16,
    "kernel": 1,
    "dtype": "s8",
    "quantization": {name: {"scale": 0.1} for name in ("input", "weights", "output")},
}
# All that an archive for a CPU may need of the system.
C_LIBRARY = ["malloc", "calloc", "free", "memcpy", "memmove", "memset", "memcmp", "strlen"]
PRINTING = ["snprintf", "vsnprintf"]
# Clang turns loops that fill memory into these.
APPLE_FILLS = ["bzero", "__bzero", "memset_pattern16"]
APPLE = [*C_LIBRARY, *PRINTING, *APPLE_FILLS, "sysctlbyname", "_tlv_bootstrap"]
ANDROID = [*C_LIBRARY, *PRINTING, "getauxval", "__emutls_get_address"]
NO_DRIVER = """#include <stdio.h>
#include "model.h"
int main(void) {
  convc_session session;
  return model_create(&session) != CONVC_ERROR_NO_DEVICE || puts(convc_last_error()) < 0;
}"""


class Linked(unittest.TestCase):
    def setUp(self):
        self.work = Workspace().__enter__()
        self.addCleanup(self.work.__exit__)

    def build(self, system, target, triple, *flags):
        is_default = target == ("x86" if system == "windows" else "arm")
        flags = ("--system", system, *["--target", target] * (not is_default), "-o", "out", *flags)
        self.work.convc("compile", joiner(), *flags, name="joiner")
        (self.work.path / "dots.json").write_text(json.dumps({"kernels": [DOTS]}))
        self.work.call(TOOL, "compile", "dots.json", *flags)
        bare = ["-ffreestanding", "-fno-stack-protector", "-Iout", "-c", BARE, "-o", "bare.o"]
        self.work.call("clang", f"--target={triple}", *bare, *["-fPIC"] * (system == "android"))
        for name in ("joiner", "dots"):
            manifest = json.loads((self.work.path / f"out/{name}.manifest.json").read_text())
            self.assertEqual((manifest["system"], manifest["target"]), (system, target))
        return ["out/libjoiner.a", "out/libdots.a"]

    def assert_leaves_x18(self, file):
        code = self.work.call(LLVM / "llvm-objdump", "-d", "--mattr=+dotprod,+fullfp16", file)
        self.assertIn("sdot", code)
        # Windows keeps the thread's block there, which the error's text is found through.
        uses = re.findall(r".*\b[xw]18\b.*", code)
        self.assertEqual([use for use in uses if "[x18, #" not in use], [])

    def link_for_apple(self, archives, processor, platform, version):
        slices = f"[{processor}-{platform}]"
        symbols = ", ".join(["dyld_stub_binder", *("_" + name for name in APPLE)])
        (self.work.path / "libSystem.tbd").write_text(
            f"--- !tapi-tbd\ntbd-version: 4\ntargets: {slices}\n"
            "install-name: /usr/lib/libSystem.B.dylib\n"
            f"exports:\n  - targets: {slices}\n    symbols: [{symbols}]\n...\n"
        )
        # It fails on another platform's object, and warns of a newer version's.
        machine = ["-arch", processor, "-platform_version", platform, version, version]
        files = ["bare.o", "-all_load", *archives, "libSystem.tbd", "-o", "linked"]
        self.work.call(LLVM / "ld64.lld", "-dylib", "-fatal_warnings", *machine, *files)
        for archive in archives:
            commands = self.work.call(LLVM / "llvm-objdump", "-m", "--private-headers", archive)
            members = self.work.call(LLVM / "llvm-ar", "t", archive).split()
            self.assertEqual(re.findall(r"minos (\S+)", commands), [version] * len(members))
        if processor == "arm64":
            self.assert_leaves_x18("linked")

    def test_apple(self):
        for system, target, processor, platform, version in [
            ("macos", "arm", "arm64", "macos", "11.0"),
            ("macos", "x86-avx2", "x86_64", "macos", "10.14"),
            ("ios", "arm", "arm64", "ios", "12.0"),
            ("ios", "x86-avx2", "x86_64", "ios-simulator", "13.0"),
        ]:
            with self.subTest(system=system, target=target):
                triple = f"{processor}-apple-{system}{version}{platform.removeprefix(system)}"
                archives = self.build(system, target, triple)
                self.link_for_apple(archives, processor, platform, version)
        with self.subTest("the compiler chooses the platform, whatever is in the cache"):
            triple = "arm64-apple-ios15.0-simulator"
            compiler = f"clang --target={triple} -fno-stack-protector"
            archives = self.build("ios", "arm", triple, "--cc", compiler)
            self.link_for_apple(archives, "arm64", "ios-simulator", "15.0")

    def test_android(self):
        for target, processor, mark in [("x86-avx2", "x86_64", "IBT"), ("arm", "aarch64", "BTI")]:
            archives = self.build("android", target, f"{processor}-linux-android21")
            rules = ["-z", "text", "-z", "max-page-size=16384", "--fatal-warnings"]
            self.work.call("ld.lld", "-shared", *rules, "--whole-archive", *archives, "-o", "a.so")
            needed = self.work.call(LLVM / "llvm-nm", "-D", "-u", "--just-symbol-name", "a.so")
            self.assertLessEqual(set(needed.split()), set(ANDROID))
            layout = self.work.call(LLVM / "llvm-readelf", "-l", "--notes", "a.so")
            # Android has no thread-local segments before API 29.
            self.assertNotIn(" TLS ", layout)
            self.assertIn(mark, layout)
        self.assert_leaves_x18("a.so")
        (self.work.path / "main.c").write_text(
            "int check_both(); int main() {return check_both();}"
        )
        self.work.call("aarch64-linux-gnu-gcc", "-static", "main.c", "bare.o", *archives, "-o", "a")
        for processor in ("cortex-a53", "max"):
            self.work.call("qemu-aarch64", "-cpu", processor, "./a", status=42)

    def test_opencl_needs_no_sdk_either(self):
        for system in ("android", "macos"):
            flags = ("--system", system, "--target", "arm-opencl", "-o", system)
            self.work.convc("compile", joiner(), *flags)
            self.assertIn("dlopen", self.work.call(LLVM / "llvm-nm", f"{system}/libmodel.a"))
        (self.work.path / "main.c").write_text(NO_DRIVER)
        files = ["main.c", "android/libmodel.a", "-lm", "-o", "a"]
        self.work.call("aarch64-linux-gnu-gcc", "-static", "-Iandroid", *files)
        self.assertIn("<uses-native-library", self.work.call("qemu-aarch64", "./a"))

    def imports_of(self, machine, library, names):
        (self.work.path / "names.def").write_text(
            f"LIBRARY {library}\nEXPORTS\n" + "\n".join(names)
        )
        self.work.call(
            LLVM / "llvm-dlltool", "-m", machine, "-d", "names.def", "-l", library + ".a"
        )
        return library + ".a"

    def test_windows_by_microsofts_rules(self):
        for target, processor, machine in [
            ("arm", "aarch64", "arm64"),
            ("x86", "x86_64", "i386:x86-64"),
        ]:
            archives = self.build("windows", target, f"{processor}-pc-windows-msvc")
            imports = [
                self.imports_of(machine, "msvcrt.dll", C_LIBRARY),
                self.imports_of(machine, "kernel32.dll", ["__chkstk", "IsProcessorFeaturePresent"]),
            ]
            self.assertNotIn(".weak", self.work.call(LLVM / "llvm-nm", *archives))
            program = ["/entry:check_both", "/subsystem:console", "/nodefaultlib", "/out:a.exe"]
            whole = [f"/wholearchive:{archive}" for archive in archives]
            self.work.call("lld-link", "/WX", *program, "bare.o", *whole, *imports)
            unwinding = self.work.call(LLVM / "llvm-readobj", "--unwind", archives[1])
            self.assertRegex(unwinding, r"convc_\w+_argv")
            if target == "arm":
                self.assert_leaves_x18("a.exe")
        self.work.call("wine", "a.exe", status=42)

    def test_refusals_name_the_cause(self):
        for flags, cause in [
            ("--system beos", "expected linux, android, macos, ios, windows"),
            ("--system ios --target wasm", "the target wasm is for browsers"),
            ("--system wasm --target arm", "another processor"),
            ("--system windows --target opencl", "no OpenCL"),
            ("--system macos --target cpp", "C++ headers of macos"),
            ("--system windows --target x86 --cc cc", "does not compile for x86 on windows"),
        ]:
            self.assertIn(cause, self.work.refusal(joiner(), *flags.split()))
        self.assertIn(
            "cannot run here", self.work.convc("verify", joiner(), "--system=ios", status=2)
        )
