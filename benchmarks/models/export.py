"""Downloads models of the catalogue from Hugging Face, and writes each as one ONNX file."""

import argparse
import shutil
import tempfile
from pathlib import Path

import onnx

from .catalogue import ENTRIES, PHOTO, PiperDecoder, Timm

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
LATENTS = "/Mul_7_output_0"


def export_classifier(source: Timm, path: Path) -> None:
    # PyTorch takes seconds to load, and the voice does without it.
    import timm
    import torch

    network = timm.create_model(f"hf_hub:timm/{source.weights}", pretrained=True).eval()
    free = {0: "batch", 2: "height", 3: "width"} if source.run_time_sizes else {}
    options: dict[str, object]
    if source.exporter == "dynamo":
        options = {"external_data": False, "dynamic_shapes": (free,) if free else None}
    else:
        options = {"dynamic_axes": {"image": free, "logits": {0: "batch"}} if free else None}
    # The exporter takes a size of 1 to be fixed.
    example = torch.zeros(2 if free else 1, *PHOTO[1:])
    torch.onnx.export(
        network,
        (example,),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamo=source.exporter == "dynamo",
        verbose=False,
        **options,
    )


def export_decoder(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    voice = onnx.load_from_string(Path(hf_hub_download("rhasspy/piper-voices", VOICE)).read_bytes())
    latents = onnx.helper.make_tensor_value_info(LATENTS, onnx.TensorProto.FLOAT, [1, 192, "steps"])
    del voice.graph.value_info[:]
    voice.graph.value_info.append(latents)
    onnx.save(onnx.utils.Extractor(voice).extract_model([LATENTS], ["output"]), path)


def export(name: str, folder: Path) -> None:
    """The file appears whole or not at all, so an interrupted export is never timed."""
    source = ENTRIES[name].source
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        staged = Path(scratch) / f"{name}.onnx"
        if isinstance(source, Timm):
            export_classifier(source, staged)
        else:
            export_decoder(staged)
        shutil.move(staged, folder / staged.name)


def main() -> None:
    hosted = [name for name, x in ENTRIES.items() if isinstance(x.source, Timm | PiperDecoder)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", choices=hosted)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names:
        export(name, options.folder)


if __name__ == "__main__":
    main()
