"""Gathers the squares, the peak and a sketch of each linear layer's inputs.

    gatherer = Gatherer(Taps(model))
    with gatherer.listening():
        model(example)
    save(gatherer.added_to({}), "calibration.safetensors")

The sketch is Nystrom's: with a fixed random basis O, the sum Y of x (x'O) is all that is kept of the sum of xx'.
"""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache

import torch

from .calibration import DEFAULT_RANK, Calibration, LayerRecord, leading_rows, merged
from .taps import Taps

# A call with more rows adds only a sample of them to the sketch, so that it costs little beside the layer.
ROWS_PER_CALL = 512
GOLDEN_RATIO = (5**0.5 - 1) / 2


def basis_size(width: int, rank: int) -> int:
    return min(width, 2 * rank)


@cache
def random_basis(width: int, rank: int) -> torch.Tensor:
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(width, basis_size(width, rank), generator=generator, dtype=torch.float32)
    basis: torch.Tensor = torch.linalg.qr(noise).Q.contiguous()
    return basis


def sampled_rows(rows: torch.Tensor, row_peaks: torch.Tensor, turn: int) -> torch.Tensor:
    """Weighted rows with about the same sum of xx'. It draws no random numbers, which would change the picture."""
    # A few tokens often hold most of the energy, so half of the picks go by size.
    sizes = (row_peaks / row_peaks.max().clamp_min(1e-30)).square() + 1e-30
    expected_picks = (sizes / sizes.sum() + 1 / len(rows)) * (ROWS_PER_CALL / 2)
    marks = torch.arange(ROWS_PER_CALL, device=rows.device) + (turn * GOLDEN_RATIO) % 1
    picks = torch.searchsorted(expected_picks.cumsum(0), marks).clamp_max(len(rows) - 1)
    return rows[picks].float() * expected_picks[picks, None].rsqrt()


class LayerSums:
    """In float32, because the squares of real inputs overflow float16."""

    def __init__(self, basis: torch.Tensor) -> None:
        self.basis = basis
        self.calls = 0
        self.samples = 0
        self.peak = basis.new_zeros(())
        self.squares = basis.new_zeros(len(basis))
        self.sketched_squares = basis.new_zeros(len(basis))
        self.products = torch.zeros_like(basis)

    def add(self, inputs: torch.Tensor) -> None:
        rows = inputs.detach().reshape(-1, len(self.basis)).to(self.basis.device)
        row_peaks = torch.maximum(rows.amax(1), -rows.amin(1)).float()
        self.calls += 1
        self.samples += len(rows)
        self.peak = torch.maximum(self.peak, row_peaks.max())

        sample = rows.float() if len(rows) <= ROWS_PER_CALL else sampled_rows(rows, row_peaks, self.calls)
        sample_squares = sample.square().sum(0)
        self.squares += sample_squares if len(sample) == len(rows) else column_squares(rows)
        self.sketched_squares += sample_squares
        self.products.addmm_(sample.T, sample @ self.basis)

    def is_finite(self) -> bool:
        return bool(self.squares.isfinite().all() and self.products.isfinite().all())

    def result(self) -> LayerRecord:
        """Its sketch has as many rows as the basis allows, and may still be on the card."""
        # Not every kind of card has float64.
        device = self.basis.device if self.basis.is_cuda else "cpu"
        products, squares, sketched_squares = (
            sums.to(device).double() / self.samples for sums in (self.products, self.squares, self.sketched_squares)
        )
        core = (self.basis.to(device).double().T @ products).cpu()
        strengths, directions = torch.linalg.eigh((core + core.T) / 2)
        # Weaker directions are only the rounding of the sums.
        real = strengths > strengths.max().clamp_min(0) * 1e-7
        sketch = (products @ (directions[:, real] * strengths[real].rsqrt()).to(device)).T

        # Each channel is brought from its size in the sample to its size in all rows, and never beyond that.
        sketch *= (squares / torch.maximum(sketched_squares, sketch.square().sum(0)).clamp_min(1e-60)).sqrt()
        return LayerRecord(self.samples, squares.float().cpu(), sketch, float(self.peak))


def column_squares(rows: torch.Tensor) -> torch.Tensor:
    if rows.device.type != "cpu":
        return torch.linalg.vector_norm(rows, dim=0, dtype=torch.float32).square()
    # On a CPU that call is slow, and pieces that fit the cache are quick.
    return torch.stack([piece.float().square().sum(0) for piece in rows.split(128)]).sum(0)


class Gatherer:
    def __init__(self, taps: Taps, rank: int = DEFAULT_RANK, device: "torch.device | str" = "cpu") -> None:
        """`device` is the one that the model computes on."""
        self.taps = taps
        self.rank = rank
        bases = {width: random_basis(width, rank).to(device) for width in set(taps.widths().values())}
        self.sums = {name: LayerSums(bases[width]) for name, width in taps.widths().items()}

    @staticmethod
    def bytes_needed(taps: Taps, rank: int) -> int:
        return sum(4 * width * (basis_size(width, rank) + 2) for width in taps.widths().values())

    def listening(self) -> AbstractContextManager[None]:
        def listener(name: str, inputs: torch.Tensor, _output: torch.Tensor) -> None:
            self.sums[name].add(inputs)

        return self.taps.listening(listener)

    def silent_layers(self) -> list[str]:
        return [name for name, sums in self.sums.items() if sums.samples == 0]

    def spoilt_layers(self) -> list[str]:
        """Those that were fed NaN or infinity."""
        return [name for name, sums in self.sums.items() if not sums.is_finite()]

    def added_to(self, earlier: Calibration) -> Calibration:
        """Silent and spoilt layers add nothing."""
        calibration = dict(earlier)
        for name, sums in self.sums.items():
            if sums.samples == 0 or not sums.is_finite():
                continue
            layer = sums.result()
            if name in earlier:
                calibration[name] = merged(earlier[name], layer, self.rank)
            else:
                calibration[name] = replace(layer, sketch=leading_rows(layer.sketch, self.rank))
        return calibration
