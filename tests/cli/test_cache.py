"""The cache of generated kernels."""

import os
import re
import shutil
import unittest

from support import TOOL, Workspace, floats, model_of

MODEL = model_of(
    "(float[1, 4, 9, 11] x) => (y) { a = Conv(x, w) y = GlobalAveragePool(a) }",
    w=floats(8, 4, 3, 3),
)
ONE_KERNEL = model_of("(float[4] x) => (y) { y = Mul(x, k) }", k=floats(1))
ENTRIES = 7  # that kernel, its tables, and the five parts of the runtime


class Cache(unittest.TestCase):
    def setUp(self):
        self.work = Workspace().__enter__()
        self.addCleanup(self.work.__exit__)
        self.cache = self.work.path / "cache"

    def compiled(self, model, *flags, **variables):
        environment = os.environ | {"XDG_CACHE_HOME": str(self.cache)} | variables
        self.work.convc("compile", model, "-o", "out", *flags, env=environment)
        return (self.work.path / "out/libmodel.a").read_bytes()

    def entries(self):
        return sorted(path for path in self.cache.rglob("*") if path.is_file())

    def test_it_changes_no_byte_even_when_damaged(self):
        cold = self.compiled(MODEL, "--target=host", "--jobs", 1)
        self.assertEqual(self.compiled(MODEL, "--target=host"), cold)
        self.assertGreater(len(self.entries()), ENTRIES)
        for number, path in enumerate(self.entries()):
            data = path.read_bytes()
            path.write_bytes(
                data[: len(data) // 2] if number % 2 else data[:-99] + bytes(98) + b"x"
            )
        self.assertEqual(self.compiled(MODEL, "--target=host"), cold)

    def test_it_is_private_bounded_and_never_at_a_relative_path(self):
        folder = self.cache / ".cache/convc/kernels"
        folder.mkdir(0o755, parents=True)
        for name, age, size in [("recent", 2, 200 << 20), ("old", 1, 100 << 20)]:
            with (folder / name).open("wb") as file:
                file.truncate(size)
            os.utime(folder / name, (age, age))
        self.compiled(ONE_KERNEL, "--target=host", XDG_CACHE_HOME="here", HOME=str(self.cache))
        self.assertFalse((self.work.path / "here").exists())
        *entries, kept = self.entries()
        self.assertEqual((len(entries), kept.name), (ENTRIES, "recent"))
        for path in (folder.parent, folder, *entries):
            self.assertEqual(path.stat().st_mode & 0o77, 0, path)
        for path in entries:
            # Only symbols and numbers come before the object file.
            self.assertRegex(path.read_bytes(), rb"^(convc_|[0-9a-f \n\x00])+\x7fELF")

    def test_another_halide_or_compiler_generates_the_kernels_again(self):
        compiler = self.work.path / "my-cc"
        compiler.write_text('#!/bin/sh\nexec cc "$@"\n')
        compiler.chmod(0o755)
        flags = ("--target=cpp", "--cc=./my-cc")
        self.compiled(ONE_KERNEL, *flags)
        self.assertEqual(len(self.entries()), ENTRIES)
        compiler.write_text('#!/bin/sh\nLD_PRELOAD= exec cc -O0 "$@"\n')
        self.compiled(ONE_KERNEL, *flags)
        self.assertEqual(len(self.entries()), 2 * ENTRIES)

        halide = re.search(r"libHalide\S* => (.*) \(", self.work.call("ldd", TOOL))[1]
        shutil.copy(halide, self.work.path / "other.so")
        self.compiled(ONE_KERNEL, *flags, LD_PRELOAD="./other.so")
        self.assertEqual(len(self.entries()), 3 * ENTRIES)
