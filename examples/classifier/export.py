"""Downloads a classifier from Hugging Face, and writes classifier.onnx and labels.txt.

Needs onnxscript, timm and torch. The model takes a picture's bytes and gives probabilities.
"""

import argparse
from pathlib import Path

import timm
import torch


class FromBytes(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network
        self.mean = 255 * torch.tensor(network.pretrained_cfg["mean"])
        self.deviation = 255 * torch.tensor(network.pretrained_cfg["std"])

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        planes = ((pixels.float() - self.mean) / self.deviation).permute(2, 0, 1)
        return self.network(planes[None])[0].softmax(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="timm/mobilenetv2_100.ra_in1k", help="for ImageNet-1k")
    options = parser.parse_args()
    network = timm.create_model(f"hf_hub:{options.model}", pretrained=True)
    side = network.pretrained_cfg["input_size"][-1]
    options.folder.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        FromBytes(network).eval(),
        (torch.zeros(side, side, 3, dtype=torch.uint8),),
        options.folder / "classifier.onnx",
        input_names=["pixels"],
        output_names=["probabilities"],
        verbose=False,
    )
    classes = timm.data.ImageNetInfo()
    labels = map(classes.index_to_description, range(classes.num_classes()))
    (options.folder / "labels.txt").write_text("".join(f"{label}\n" for label in labels))


if __name__ == "__main__":
    main()
