"""Downloads a Piper voice from Hugging Face as voice.onnx, and writes a sentence's phonemes.txt.

Needs huggingface_hub and the espeak-ng program. The file has the voice's numbers for the phonemes.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

from huggingface_hub import hf_hub_download

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
START, GAP, END = "^", "_", "$"


def pronounce(sentence: str, language: str) -> str:
    """espeak-ng drops punctuation, at which the voice pauses, so it gets a clause at a time."""
    clauses = []
    for words, mark in re.findall(r"(.+?)(?:([,.:;!?])(?:\s+|$)|$)", " ".join(sentence.split())):
        command = ["espeak-ng", "-q", "--ipa", "-v", language, "--", words]
        clauses.append(" ".join(subprocess.check_output(command, encoding="utf-8").split()) + mark)
    return unicodedata.normalize("NFD", " ".join(clauses))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sentence")
    options = parser.parse_args()
    if not shutil.which("espeak-ng"):
        sys.exit("The espeak-ng program is not installed.")
    model, about = (hf_hub_download("rhasspy/piper-voices", VOICE + x) for x in ("", ".json"))
    settings = json.loads(Path(about).read_bytes())
    known = settings["phoneme_id_map"]
    phonemes = [x for x in pronounce(options.sentence, settings["espeak"]["voice"]) if x in known]
    numbers = [number for x in GAP.join([START, *phonemes, END]) for number in known[x]]

    options.folder.mkdir(parents=True, exist_ok=True)
    (options.folder / "phonemes.txt").write_text(" ".join(map(str, numbers)) + "\n")
    if not (options.folder / "voice.onnx").exists():
        shutil.copyfile(model, options.folder / "voice.onnx")
    print("".join(phonemes))


if __name__ == "__main__":
    main()
