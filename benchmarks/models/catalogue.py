"""The trained models that the figures cover: where each comes from, and the input to time."""

from dataclasses import dataclass

Shape = tuple[int, ...]

PHOTO: Shape = (1, 3, 224, 224)
OTHER_PHOTOS: tuple[Shape, ...] = ((1, 3, 33, 47), (2, 3, 160, 301))


@dataclass(frozen=True)
class Timm:
    """A classifier on Hugging Face, which PyTorch exports."""

    weights: str
    exporter: str = "dynamo"
    run_time_sizes: bool = False


@dataclass(frozen=True)
class PiperDecoder:
    """The part of a Piper voice on Hugging Face that turns latents into samples."""


@dataclass(frozen=True)
class GitHubFile:
    """A file that the user puts in the models' folder."""

    repository: str
    path: str


@dataclass(frozen=True)
class Entry:
    source: Timm | PiperDecoder | GitHubFile
    shape: Shape = PHOTO
    other_shapes: tuple[Shape, ...] = ()  # to check a model with run-time sizes at
    values: tuple[float, float] = (0, 1)  # the mean and deviation of its real inputs


CLASSIFIERS = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "mobilenetv2": "mobilenetv2_100.ra_in1k",
    "mobilenetv3": "mobilenetv3_small_100.lamb_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
}

SUITE = {name: Entry(Timm(weights)) for name, weights in CLASSIFIERS.items()} | {
    "piper_decoder": Entry(PiperDecoder(), (1, 192, 200), ((1, 192, 1), (1, 192, 77))),
    "espcn": Entry(
        GitHubFile(
            "microsoft/onnxruntime-extensions", "test/data/ppp_vision/pytorch_super_resolution.onnx"
        ),
        (1, 1, 224, 224),
        ((2, 1, 224, 224), (3, 1, 224, 224)),
        values=(0.5, 0.2),
    ),
    "yunet": Entry(
        GitHubFile("ShiqiYu/libfacedetection.train", "onnx/yunet_n_dynamic.onnx"),
        (1, 3, 480, 640),
        ((1, 3, 32, 32), (2, 3, 160, 96)),
        values=(128, 50),
    ),
    "ultraface": Entry(
        GitHubFile(
            "Linzaer/Ultra-Light-Fast-Generic-Face-Detector-1MB", "models/onnx/version-RFB-320.onnx"
        ),
        (1, 3, 240, 320),
    ),
}

# The same networks as other graphs: from the older exporter, and with run-time sizes.
VARIANTS = {
    "resnet18_ts": Entry(Timm(CLASSIFIERS["resnet18"], "torchscript", True), PHOTO, OTHER_PHOTOS),
    "resnet50_ts": Entry(Timm(CLASSIFIERS["resnet50"], "torchscript")),
    "resnet50_dyn": Entry(Timm(CLASSIFIERS["resnet50"], "dynamo", True), PHOTO, OTHER_PHOTOS),
    "mobilenetv2_ts": Entry(
        Timm(CLASSIFIERS["mobilenetv2"], "torchscript", True), PHOTO, OTHER_PHOTOS
    ),
    "mobilenetv3_ts": Entry(Timm(CLASSIFIERS["mobilenetv3"], "torchscript")),
    "efficientnet_b0_ts": Entry(Timm(CLASSIFIERS["efficientnet_b0"], "torchscript")),
}

# Nothing is tuned on these, so they show whether a gain is general.
UNSEEN = {
    "convnext_atto": Entry(Timm("convnext_atto.d2_in1k")),
    "convnext_tiny": Entry(Timm("convnext_tiny.in12k_ft_in1k")),
    "densenet121": Entry(Timm("densenet121.ra_in1k")),
}

GROUPS = {"suite": SUITE, "variants": VARIANTS, "unseen": UNSEEN}
ENTRIES = SUITE | VARIANTS | UNSEEN
