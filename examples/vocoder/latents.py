"""Downloads a Piper voice from Hugging Face as voice.onnx, and writes a sentence's latents.f32.

Needs huggingface_hub, onnx, onnxruntime and piper-tts. The latents are 192 rows of F32.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from piper import PiperVoice

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
LATENTS = "/Mul_7_output_0"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sentence")
    options = parser.parse_args()
    path, settings = (hf_hub_download("rhasspy/piper-voices", VOICE + x) for x in ("", ".json"))
    voice = PiperVoice.load(path, settings)
    phonemes = [phoneme for part in voice.phonemize(options.sentence) for phoneme in part]
    ids = np.array([voice.phonemes_to_ids(phonemes)], np.int64)
    scales = [voice.config.noise_scale, voice.config.length_scale, voice.config.noise_w_scale]

    model = onnx.load_from_string(Path(path).read_bytes())
    model.graph.output.append(onnx.ValueInfoProto(name=LATENTS))
    (latents,) = onnxruntime.InferenceSession(model.SerializeToString()).run(
        [LATENTS],
        {"input": ids, "input_lengths": [ids.size], "scales": np.array(scales, np.float32)},
    )
    options.folder.mkdir(parents=True, exist_ok=True)
    latents.tofile(options.folder / "latents.f32")
    if not (options.folder / "voice.onnx").exists():
        shutil.copyfile(path, options.folder / "voice.onnx")


if __name__ == "__main__":
    main()
