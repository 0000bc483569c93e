"""Measures how much a model's output feels each layer, by adding noise to one layer at a time.

The noise is what rounding the layer's weights would add to its output. The weights themselves are never touched, so
they may be quantized or offloaded.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import torch

from .calibration import Calibration, LayerRecord
from .taps import Taps

NOISE = 0.05
# Runs the model on one fixed input, and returns a tensor, or several in tuples and lists.
Probe: TypeAlias = Callable[[], Any]


def tensors_in(output: Any) -> Iterator[torch.Tensor]:
    if torch.is_tensor(output) and output.is_floating_point():
        yield output.float()
    elif isinstance(output, tuple | list):
        for item in output:
            yield from tensors_in(item)


def squared_change(output: Any, original: list[torch.Tensor]) -> float:
    pairs = zip(tensors_in(output), original, strict=True)
    changes = [float((new - old).square().sum() / old.square().sum()) for new, old in pairs if old.any()]
    return sum(changes) / max(len(changes), 1)


def with_noise(layer: Any, record: LayerRecord, inputs: torch.Tensor, output: torch.Tensor) -> torch.Tensor:
    generator = torch.Generator(inputs.device).manual_seed(record.probes)

    def random(rows: int, columns: int) -> torch.Tensor:
        return torch.randn(rows, columns, generator=generator, device=inputs.device)

    def without_bias(values: torch.Tensor) -> torch.Tensor:
        bias = getattr(layer, "bias", None)
        return values.float() if bias is None else values.float() - bias.to(values.device, torch.float32)

    # A row's errors follow its size, which random inputs show. Calling `forward` goes past the hooks.
    row_sizes = without_bias(layer.forward(random(256, layer.in_features).to(inputs.dtype))).square().mean(0).sqrt()
    # Calibrated rounding leaves little error along the sketch. A trace stays, for inputs that have no other part.
    directions = torch.nn.functional.normalize(record.sketch.to(inputs.device), dim=1)
    rest = inputs.float() - 0.99 * (inputs.float() @ directions.T) @ directions

    noise = rest @ random(layer.in_features, layer.out_features) * row_sizes
    noise *= NOISE * without_bias(output).square().sum().sqrt() / noise.square().sum().sqrt().clamp_min(1e-30)
    return (output + noise).to(output.dtype)


class SensitivityPass:
    """Making one runs each probe once, which tells how long the rest will take."""

    def __init__(self, taps: Taps, probes: Sequence[Probe]) -> None:
        self.taps = taps
        self.probes = probes
        self.originals: list[list[torch.Tensor]] = []
        self.fired: list[set[str]] = []
        self.seconds = 0.0
        for probe in probes:
            self.fired.append(set())
            started = time.monotonic()
            with taps.listening(lambda name, _inputs, _output: self.fired[-1].add(name)):
                # The copy to the CPU waits for a GPU to finish.
                self.originals.append([tensor.to("cpu", copy=True) for tensor in tensors_in(probe())])
            self.seconds += (time.monotonic() - started) * len(self.fired[-1])

    def runs(self) -> int:
        return sum(len(names) for names in self.fired)

    def added_to(self, earlier: Calibration, after_each_run: Callable[[], None] = lambda: None) -> Calibration:
        calibration = dict(earlier)
        for index, probe in enumerate(self.probes):
            for name in sorted(self.fired[index] & calibration.keys()):
                output = self.run_with_noise(probe, name, calibration[name])
                change = squared_change([tensor.cpu() for tensor in tensors_in(output)], self.originals[index])
                if math.isfinite(change):
                    calibration[name] = calibration[name].with_sensitivity(change / NOISE**2, 1)
                after_each_run()
        return calibration

    def run_with_noise(self, probe: Probe, layer: str, record: LayerRecord) -> Any:
        def listener(name: str, inputs: torch.Tensor, output: torch.Tensor) -> "torch.Tensor | None":
            return with_noise(self.taps.layers[name], record, inputs, output) if name == layer else None

        with self.taps.listening(listener):
            return probe()
