"""Turns the folder of a compiled model into code that this process can load."""

import json
import platform
import shlex
import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np

from convc._library import BRIDGE_VERSION, Binary
from convc._tool import PACKAGE, Error, InputError, call

MANIFEST = ".manifest.json"
MANIFEST_VERSION = 1
# NAME.python holds a magic, the bridge's version and a checksum, and then the shared library.
STORED_HEAD = struct.Struct("<8sQQ")
STORED_MAGIC = b"convcpy"


def names_in(folder: Path) -> list[str]:
    return sorted(file.name.removesuffix(MANIFEST) for file in folder.glob("*" + MANIFEST))


class Folder:
    """What `convc compile` wrote for one whole model."""

    def __init__(self, path: Path, name: str | None = None) -> None:
        names = names_in(path)
        if not names:
            raise InputError(f"{path} is not a saved model: it has no NAME{MANIFEST}")
        if name is None and len(names) == 1:
            name = names[0]
        if name is None or name not in names:
            raise InputError(f"{path} holds {names}; choose one of them with name=")
        self.path, self.name = path, name
        self.stored = path / f"{name}.python"
        file = path / (name + MANIFEST)
        try:
            self.manifest = file.read_bytes()
            fields = json.loads(self.manifest)
            self.target = str(fields["target"])
            self.system = str(fields.get("system", "linux"))
            version = int(fields.get("model_version", 0))
            self.is_embedded = bool(fields.get("embedded"))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{file} is not a convc manifest: {error!r}") from error
        if version == 0:
            raise InputError(f"{path} holds single layers, and not a whole model")
        if version > MANIFEST_VERSION:
            raise InputError(
                f"{file} has version {version}, and this convc reads up to {MANIFEST_VERSION}"
            )

    def is_for_this_machine(self) -> bool:
        """As far as the manifest tells. The code itself checks for its instructions."""
        is_arm = self.target.startswith("arm")
        suits_processor = self.target == "cpp" or is_arm == (platform.machine() == "aarch64")
        return self.system == "linux" and suits_processor

    def binary(self, cc: str, start: Path) -> Binary:
        try:
            code = self.stored_code() or self.link(cc, start)
            weights = self.path / f"{self.name}.weights"
            array = None if self.is_embedded else np.fromfile(weights, np.uint8)
        except OSError as error:
            raise InputError(f"{self.path} is not a complete saved model: {error}") from error
        return Binary(code, array, "opencl" in self.target)

    def link(self, cc: str, start: Path) -> bytes:
        archive = self.path / f"lib{self.name}.a"
        archive.stat()
        with tempfile.TemporaryDirectory(prefix="convc-") as scratch:
            shared = Path(scratch, "model.so")
            options = ["-O1", "-shared", "-fPIC", "-pthread", "-Wl,-Bsymbolic"]
            options += [f"-DMODEL={self.name}_model", "-iquote", str(self.path), "-o", str(shared)]
            call([*shlex.split(cc), *options, PACKAGE / "bridge.c", archive, "-lm", "-ldl"], start)
            return shared.read_bytes()

    def store_code(self, cc: str, start: Path) -> None:
        """Links the archive now where that is possible, so that load() needs no C compiler."""
        self.stored.unlink(missing_ok=True)
        if not self.is_for_this_machine():
            return
        try:
            code = self.link(cc, start)
        except Error:
            # The archive still serves C programs, and load() reports what is wrong.
            return
        self.stored.write_bytes(self.head_of(code) + code)

    def stored_code(self) -> bytes | None:
        """None if it is missing or damaged, or is that of another archive or another bridge."""
        if not self.stored.exists():
            return None
        with self.stored.open("rb") as file:
            head, code = file.read(STORED_HEAD.size), file.read()
        return code if head == self.head_of(code) else None

    def head_of(self, code: bytes) -> bytes:
        # The header has a hash of the archive's code, and the manifest one of its weights.
        described = self.manifest + (self.path / f"{self.name}.h").read_bytes()
        checksum = zlib.crc32(code, zlib.crc32(described))
        return STORED_HEAD.pack(STORED_MAGIC, BRIDGE_VERSION, checksum)
