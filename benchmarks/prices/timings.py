"""Timed plans: gathering them, storing them, and counting the work that each does."""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..build import run_tool
from ..command import BenchError
from ..models.workload import Model

Entry = dict[str, Any]
VERSION = 1


@dataclass(frozen=True)
class Probe:
    """Runs probe.cpp."""

    program: Path
    schedule: str

    def call(self, command: str, *arguments: object, given: object = None) -> list[Entry]:
        words = (self.program, command, self.schedule, *arguments)
        return list(json.loads(run_tool(*words, given=json.dumps(given))))

    def time(self, model: Model, seed: int) -> list[Entry]:
        return self.call("time", model.path, seed, *(model.shapes[0] if model.shapes else ()))


def gather(probe: Probe, model: Model, seeds: range) -> list[Entry]:
    """Each round is scaled by its default plans, since a shared machine's speed drifts."""
    repeats = [probe.time(model, 0) for _ in range(3)]
    usual = {
        same[0]["step"]: same[0] | {"seconds": statistics.median(x["seconds"] for x in same)}
        for same in zip(*repeats, strict=True)
    }
    entries = list(usual.values())
    for seed in seeds:
        timed = probe.time(model, seed)
        drifts = [x["seconds"] / usual[x["step"]]["seconds"] for x in timed if x["is_default"]]
        drift = statistics.median(drifts) if len(drifts) > 2 else 1
        entries += [x | {"seconds": x["seconds"] / drift} for x in timed if not x["is_default"]]
    return [entry | {"model": model.name} for entry in entries]


def save(entries: list[Entry], cpu: str, path: Path) -> None:
    """A line for each layer. A plan is its settings' values, in the order of `names`."""
    names = sorted({name for entry in entries for name in entry["settings"]})
    layers: dict[str, dict[str, list[float]]] = {}
    for entry in entries:
        place = json.dumps({key: entry[key] for key in ("model", "layer", "surroundings")})
        plan = ",".join(entry["settings"].get(name, "") for name in names)
        layers.setdefault(place, {}).setdefault(plan, []).append(entry["seconds"] * 1e6)
    lines = []
    for place, plans in layers.items():
        medians = {plan: float(f"{statistics.median(times):.3g}") for plan, times in plans.items()}
        layer = json.loads(place) | {"microseconds": medians}
        lines.append(json.dumps(layer, separators=(",", ":")))
    head = json.dumps({"version": VERSION, "cpu": cpu, "names": names})[:-1]
    path.write_text(head + ', "layers": [\n' + ",\n".join(lines) + "\n]}\n")


def load(path: Path) -> list[Entry]:
    """Entries of one layer have the same "group"."""
    stored = json.loads(path.read_text())
    if stored["version"] != VERSION:
        raise BenchError(f"{path} has version {stored['version']}, not {VERSION}")
    entries = []
    for group, layer in enumerate(stored["layers"]):
        for plan, time in layer.pop("microseconds").items():
            pairs = zip(stored["names"], plan.split(","), strict=True)
            settings = {name: value for name, value in pairs if value}
            entries.append(layer | {"group": group, "settings": settings, "seconds": time * 1e-6})
    return entries
