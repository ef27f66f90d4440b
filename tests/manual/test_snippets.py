"""The manual as it stands: its snippets run, its links resolve, and its flags exist."""

import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from not_run import NEEDS, NOT_RUN, ONLY_COMPILED
from pages import ALL_PAGES, USERS_PAGES, anchors_of, code_spans_of, relative_links_of, snippets_of
from programs import PROGRAMS
from stand_ins import write_stand_ins
from support import ROOT, TOOL, Workspace

# The tool, with the least time for what it measures.
HURRIED_TOOL = f"""#!/usr/bin/env bash
for word; do
  [[ $last != --seconds ]] || word=0.01
  last=$word words+=("$word")
done
[[ $1 != bench || " $* " == *" --seconds "* ]] || words+=(--seconds 0.01)
exec {shlex.quote(str(TOOL))} "${{words[@]}}"
"""
RUN_WASI = """
const wasi = new (require("node:wasi").WASI)({version: "preview1"});
WebAssembly.instantiate(fs.readFileSync("a.out"), {wasi_snapshot_preview1: wasi.wasiImport})
  .then((made) => wasi.start(made.instance));
"""
WARNINGS = ["-Wall", "-Wextra", "-Werror"]
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")


class Snippets(unittest.TestCase):
    """Each page has a test, which runs its snippets in order, in a folder of the stand-ins."""

    @classmethod
    def setUpClass(cls):
        cls.shared = Workspace().__enter__()
        cls.addClassCleanup(cls.shared.__exit__)
        site = cls.shared.path / "site"
        shutil.copytree(ROOT / "tools/python/convc", site / "convc")
        (site / "convc/bin").symlink_to(Path(TOOL).resolve().parent)
        (cls.shared.path / "convc").write_text(HURRIED_TOOL)
        (cls.shared.path / "convc").chmod(0o755)
        path = f"{cls.shared.path}:{os.environ['PATH']}"
        cls.environment = {**os.environ, "PATH": path, "PYTHONPATH": str(site)}
        # Debian's emcc needs modules that only Debian's own node finds by itself.
        cls.environment.setdefault("NODE_PATH", "/usr/share/nodejs")
        write_stand_ins(cls.shared.path)

    @classmethod
    @functools.cache
    def library(cls, arguments):
        folder = cls.shared.path / f"{arguments} out"
        cls.shared.call(TOOL, "compile", *arguments.split(), "-o", folder)
        return folder

    def call(self, *command, **options):
        return self.work.call(*command, env=self.environment, timeout=600, **options)

    def run_page(self, page):
        with Workspace() as self.work:
            write_stand_ins(self.work.path)
            for snippet in snippets_of(page):
                with self.subTest(snippet.name):
                    self.run_snippet(snippet)

    def run_snippet(self, snippet):
        if snippet.name in NOT_RUN:
            return
        if snippet.name in NEEDS and not shutil.which(NEEDS[snippet.name]):
            self.skipTest(f"{NEEDS[snippet.name]} is not installed")
        if snippet.language in ("sh", "console"):
            self.run_shell(snippet)
        elif snippet.language == "python":
            (self.work.path / "snippet.py").write_text(snippet.text)
            self.call(sys.executable, "-Werror", "snippet.py")
        elif snippet.language in ("json", "jsonc"):
            self.run_json(snippet)
        elif snippet.name in ONLY_COMPILED:
            includes = [f"-I{ROOT}", f"-I{ROOT}/runtime/include"]
            options = ["-std=c++17", "-fsyntax-only", *WARNINGS, *includes]
            self.call("c++", *options, "-xc++", "-", input=snippet.text)
        elif snippet.name in PROGRAMS:
            self.run_program(snippet, PROGRAMS[snippet.name])
        else:
            self.fail("give this snippet a program in programs.py, or a reason in not_run.py")

    def run_shell(self, snippet):
        self.call("bash", "-euo", "pipefail", "-c", snippet.commands())
        # What a C compiler leaves there is the manual's app.c.
        program, script = self.work.path / "a.out", self.work.path / "a.out.js"
        if program.exists():
            is_wasm = program.read_bytes().startswith(b"\0asm")
            in_node = ["node", "--experimental-wasi-unstable-preview1", "-e", RUN_WASI]
            self.assertEqual(self.call(*(in_node if is_wasm else [program])), "0\n")
            program.unlink()
        if script.exists():
            self.assertEqual(self.call("node", "--no-experimental-fetch", script), "0\n")
            script.unlink()

    def run_program(self, snippet, program):
        folder = self.library(program.library)
        source = self.work.path / f"snippet.{snippet.language}"
        source.write_text(program.source(snippet.text))
        compiler = {"c": "cc", "cpp": "c++"}[snippet.language]
        files = ["-I", folder, source, folder / f"lib{program.name}.a", "-o", "snippet"]
        self.call(compiler, *WARNINGS, *files, "-fopenmp", "-pthread", "-lm", "-ldl")
        self.assertEqual(self.call("./snippet").strip(), program.prints)

    def run_json(self, snippet):
        document = json.loads(re.sub("(?m)^ *//.*", "", snippet.text))
        if "tunings" in document:
            self.use_tuning(snippet.text, document["tunings"][0])
        elif "steps" in document:
            self.call(TOOL, "import", "resnet18.onnx", "-o", "steps")
            written = json.loads((self.work.path / "steps/resnet18.graph.json").read_text())
            self.assertEqual(document.keys(), written.keys())
            self.assertEqual(list(map(set, document["steps"])), list(map(set, written["steps"])))
        else:
            spec = snippet.text if "kernels" in document else f'{{"kernels": [{snippet.text}]}}'
            (self.work.path / "snippet.json").write_text(spec)
            self.call(TOOL, "compile", "snippet.json", "--target", "host", "-o", "snippet out")

    def use_tuning(self, text, record):
        (self.work.path / "snippet.tuning.json").write_text(text)
        (self.work.path / "tuned.json").write_text(json.dumps({"kernels": [record["layer"]]}))
        flags = ["--tuning", "snippet.tuning.json", "--target", record["target"]]
        self.call(TOOL, "compile", "tuned.json", *flags, "-o", "tuned")
        manifest = json.loads((self.work.path / "tuned/tuned.manifest.json").read_text())
        built = manifest["kernels"][0]["plans"][0]["settings"]
        chosen = dict(word.split("=") for word in record["chosen"]["settings"].split())
        self.assertEqual({name: str(built[name]) for name in chosen}, chosen)


for each in USERS_PAGES:
    name = "test_" + each.stem.lower().replace("-", "_")
    setattr(Snippets, name, lambda self, page=each: self.run_page(page))


@functools.cache
def help_of(*command):
    return subprocess.check_output([TOOL, *command, "--help"], text=True)


def flags_of(*command):
    """Those that the help defines, and not those that it only mentions."""
    return set(re.findall(r"(?m)^  (?:-\w,)?(--[\w-]+)", help_of(*command)))


def command_lines(page):
    texts = [snippet.commands().replace("\\\n", " ") for snippet in snippets_of(page)]
    return [line for text in texts for line in text.splitlines()] + code_spans_of(page)


class Pages(unittest.TestCase):
    def test_every_listed_snippet_exists(self):
        names = {snippet.name for page in USERS_PAGES for snippet in snippets_of(page)}
        self.assertEqual({*NOT_RUN, *NEEDS, *ONLY_COMPILED, *PROGRAMS} - names, set())

    def test_every_relative_link_and_anchor_resolves(self):
        broken = []
        for page in ALL_PAGES:
            for link in relative_links_of(page):
                file, _, anchor = link.partition("#")
                target = page.parent / file if file else page
                if not target.exists() or (anchor and anchor not in anchors_of(target.read_text())):
                    broken.append(f"{page.relative_to(ROOT)}: {link}")
        self.assertFalse(broken, "\n".join(broken))

    def test_every_flag_exists(self):
        commands = re.findall(r"(?m)^  ([a-z]+)  ", help_of())
        self.assertIn("compile", commands)
        of_convc = flags_of().union(*map(flags_of, commands))
        # Pages about a script name its flags without it too.
        scripts = [*ROOT.glob("benchmarks/**/*.py"), *ROOT.glob("scripts/*")]
        of_scripts = {f for s in scripts if s.is_file() for f in FLAG.findall(s.read_text())}
        unknown = []
        for page in ALL_PAGES:
            is_about_scripts = "performance" in page.name or page.parent.name == "develop"
            for line in command_lines(page):
                if found := re.search(rf"convc ({'|'.join(commands)})\b(.*)", line):
                    given, known = found[2], flags_of(found[1])
                elif found := re.search(r"(?:\bOPTIONS|^scripts/.* --) (.*)", line):
                    given, known = found[1], flags_of("compile")
                elif line.startswith(("--", "convc ")):
                    given, known = line, of_convc | (of_scripts if is_about_scripts else set())
                else:
                    continue
                flags = set(FLAG.findall(re.sub('"[^"]*"', "", given)))
                unknown += [f"{page.relative_to(ROOT)}: {flag} in {line}" for flag in flags - known]
        self.assertFalse(unknown, "\n".join(unknown))
