"""What is known of each layer's inputs, and the file that holds it. docs/calibration-method.md describes the format."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

VERSION_KEY = "quantlens_calibration"
VERSION = "1"
DEFAULT_RANK = 64


class CalibrationError(Exception):
    pass


@dataclass(frozen=True)
class LayerRecord:
    samples: int
    squares: torch.Tensor
    sketch: torch.Tensor
    peak: float
    sensitivity: float = 0
    probes: int = 0  # How many inputs of the model the sensitivity was measured on.

    def with_sensitivity(self, sensitivity: float, probes: int) -> "LayerRecord":
        """Averages a measurement into the earlier ones."""
        total = self.probes + probes
        mean = (self.sensitivity * self.probes + sensitivity * probes) / total
        return replace(self, sensitivity=mean, probes=total)


Calibration: TypeAlias = dict[str, LayerRecord]


def leading_rows(rows: torch.Tensor, rank: int) -> torch.Tensor:
    """At most `rank` rows S, the strongest first, such that S'S is nearest to rows'rows."""
    rows = rows.double()
    _, vectors = torch.linalg.eigh((rows @ rows.T).cpu())
    return (vectors.flip(1)[:, :rank].T.to(rows.device) @ rows).float().cpu()


def merged(earlier: LayerRecord, later: LayerRecord, rank: int) -> LayerRecord:
    samples = earlier.samples + later.samples
    share = later.samples / samples
    both = torch.cat([earlier.sketch.to(later.sketch) * (1 - share) ** 0.5, later.sketch * share**0.5])
    return replace(
        earlier,
        samples=samples,
        squares=torch.lerp(earlier.squares, later.squares, share),
        sketch=leading_rows(both, max(rank, len(earlier.sketch))),
        peak=max(earlier.peak, later.peak),
    )


def require_same_model(calibration: Calibration, widths: dict[str, int], path: Path) -> None:
    for name, layer in calibration.items():
        if widths.get(name) != len(layer.squares):
            raise CalibrationError(
                f"{path} is for another model: this one has no layer {name} with {len(layer.squares)} inputs; "
                "choose another name, or delete that file"
            )


def load(path: Path) -> Calibration:
    """Empty if there is no such file yet."""
    if not path.exists():
        return {}
    try:
        with safe_open(path, "pt") as file:
            if (file.metadata() or {}).get(VERSION_KEY) != VERSION:
                raise CalibrationError(f"{path} is not a calibration of version {VERSION}; choose another name")
            # Copies, because Windows cannot replace a file that is still mapped.
            tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        names = [key.removesuffix(".squares") for key in tensors if key.endswith(".squares")]
        return {
            name: LayerRecord(
                samples=int(tensors[f"{name}.samples"]),
                squares=tensors[f"{name}.squares"],
                sketch=tensors[f"{name}.sketch"],
                peak=float(tensors[f"{name}.peak"]),
                sensitivity=float(tensors.get(f"{name}.sensitivity", 0)),
                probes=int(tensors.get(f"{name}.probes", 0)),
            )
            for name in names
        }
    except (SafetensorError, KeyError) as error:
        raise CalibrationError(f"{path} cannot be added to ({error}); choose another name") from error


def save(calibration: Calibration, file: "Path | str") -> None:
    path = Path(file)
    if not calibration:
        raise CalibrationError(f"there is nothing to save in {path}: no linear layer was fed finite inputs")
    tensors = {}
    for name, layer in calibration.items():
        tensors[f"{name}.samples"] = torch.tensor(layer.samples)
        tensors[f"{name}.squares"] = layer.squares.contiguous()
        tensors[f"{name}.sketch"] = layer.sketch.contiguous()
        tensors[f"{name}.peak"] = torch.tensor(layer.peak)
        if layer.probes > 0:
            tensors[f"{name}.sensitivity"] = torch.tensor(layer.sensitivity)
            tensors[f"{name}.probes"] = torch.tensor(layer.probes)

    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        save_file(tensors, partial, {VERSION_KEY: VERSION})
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
