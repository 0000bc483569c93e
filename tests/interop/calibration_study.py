"""Calibrates five real models with the node's own code, converts them, and scores them on other inputs.

usage: calibration_study.py CLI [MODEL...]

It prints the figures of docs/quality.md, and holds those of GPT-2 against their targets.
"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import full_gptq
import ggml
import torch
from kitchen import Tensors, quantlens
from language_model import decoded_weights
from quantlens_calibration import calibration
from quantlens_calibration.gather import Gatherer
from quantlens_calibration.sensitivity import SensitivityPass
from quantlens_calibration.taps import Taps
from real_models import SUBJECTS, Subject
from safetensors.torch import load_file, save_file
from scipy.stats import spearmanr
from scoring import scored

RANKS = (32, 64, 128)
FITTED_SIZE = "56MB"
Case = tuple[str, list[str]]


def at_most(label: str, figure: float, limit: float) -> Case:
    return f"{label}, {figure:.3g}", [] if figure <= limit else [f"it should be at most {limit}"]


class Study:
    def __init__(self, cli: Path, subject: Subject, folder: Path) -> None:
        self.cli, self.subject, self.folder = cli, subject, folder
        self.taps = Taps(subject.model, subject.layers.__contains__)
        self.dense = {f"{name}.weight": layer.weight.data for name, layer in subject.layers.items()}
        self.source = folder / "source.safetensors"
        save_file(self.dense, self.source)
        self.original = subject.outputs()
        self.moments: Tensors = {}
        self.calibrate()

    def calibration_of(self, rank: int = calibration.DEFAULT_RANK) -> Path:
        return self.folder / f"rank{rank}.safetensors"

    def calibrate(self) -> None:
        gatherers = [Gatherer(self.taps, rank) for rank in RANKS]

        def listener(name: str, inputs: torch.Tensor, _output: torch.Tensor) -> None:
            rows = inputs.reshape(-1, inputs.shape[-1])
            self.moments[name] = rows.T @ rows + self.moments.get(name, 0)
            for gatherer in gatherers:
                gatherer.sums[name].add(inputs)

        with self.taps.listening(listener):
            for run in self.subject.calibrating:
                run()
        for gatherer in gatherers:
            calibration.save(gatherer.added_to({}), self.calibration_of(gatherer.rank))

    def add_sensitivities(self) -> None:
        probes = [partial(lambda run: self.subject.felt(run()), self.subject.calibrating[0])]
        layers = SensitivityPass(self.taps, probes).added_to(calibration.load(self.calibration_of()))
        calibration.save(layers, self.calibration_of())

    def convert(self, formats: str, *options: Any) -> tuple[Tensors, Any]:
        output = self.folder / ("out.gguf" if formats in ggml.TYPES else "out.safetensors")
        choice = ["--format", formats, "--recipe", "generic", "--include", ".", "--force"]
        report = quantlens(self.cli, "convert", self.source, output, *choice, *options)
        return decoded_weights(output), report

    def score(self, weights: Tensors, inputs: int | None = None) -> float:
        """Of the model with these weights in place of its own."""
        self.use(weights)
        try:
            return self.subject.score(self.original[:inputs])
        finally:
            self.use({})

    def use(self, weights: Tensors) -> None:
        for name, layer in self.subject.layers.items():
            layer.weight.data = weights.get(f"{name}.weight", self.dense[f"{name}.weight"]).float()

    def score_of(self, formats: str, *options: Any) -> float:
        return self.score(self.convert(formats, *options)[0])

    def with_full_gptq(self, name: str, nearest: Tensors, report: Any) -> Tensors:
        """Layers that the format cannot hold stay as they were converted."""
        rounder: Any = full_gptq.nvfp4
        if name == "w4a8":
            codebook = next(value for key, value in load_file(report["output"]).items() if key.endswith("codebook"))
            rounder = partial(full_gptq.w4a8, codebook=codebook)
        held = [layer["name"] for layer in report["layers"] if layer["format"] == name]
        return nearest | {f"{key}.weight": rounder(self.dense[f"{key}.weight"], self.moments[key]) for key in held}

    def compare_roundings(self, name: str) -> float:
        """Prints a row of the table, and returns the default's score over that of nearest rounding."""
        nearest, report = self.convert(name, "--scales", "search")
        by_gptq = self.score(self.with_full_gptq(name, nearest, report))
        by_rank = {rank: self.score_of(name, "--calibration", self.calibration_of(rank)) for rank in RANKS}
        figures = [self.score(nearest), *by_rank.values(), by_gptq]
        print(f"| {self.subject.name}, {self.subject.measure} | {name} |", *(f"{x:.3g} |" for x in figures), flush=True)
        return by_rank[calibration.DEFAULT_RANK] / figures[0]

    def against_ggml(self, name: str) -> Case:
        squares = {key: moment.diag().contiguous().numpy() for key, moment in self.moments.items()}
        theirs = {
            f"{key}.weight": torch.tensor(
                ggml.decode(name, ggml.quantize(self.dense[f"{key}.weight"].numpy(), name, importance))
            )
            for key, importance in squares.items()
        }
        matrix = self.folder / "imatrix.gguf"
        tensors = {f"{key}.weight.in_sum2": ("f32", sums[None]) for key, sums in squares.items()}
        tensors |= {f"{key}.weight.counts": ("f32", torch.full((1, 1), 2048.0).numpy()) for key in squares}
        ggml.write_file(matrix, tensors, None, {"general.type": "imatrix"})

        by_ggml, by_matrix = self.score(theirs), self.score_of(name, "--calibration", matrix)
        ours = self.score_of(name, "--calibration", self.calibration_of())
        label = f"{name}: ggml {by_ggml:.3g}, ours with its matrix {by_matrix:.3g}, with the sketch {ours:.3g}"
        return at_most(label, ours / by_ggml, 1)

    def fits(self) -> Case:
        fit = partial(self.score_of, "int8-convrot,w6a8,w4a8", "--target-size", FITTED_SIZE)
        plain, calibrated = fit(), fit("--calibration", self.calibration_of())
        by_choice = fit("--calibration", self.calibration_of(), "--rounding", "nearest")
        label = f"fit: by weights {plain:.3g}, by harm {by_choice:.3g}, with the rounding {calibrated:.3g}"
        return at_most(label, calibrated / plain, 0.4)

    def ranking(self) -> Case:
        """Each layer is quantized alone."""
        weights, report = self.convert("w4a8", "--calibration", self.calibration_of())
        layers = report["layers"]
        measured = [self.score({f"{row['name']}.weight": weights[f"{row['name']}.weight"]}, 2) for row in layers]
        by = {key: spearmanr([row[key] for row in layers], measured)[0] for key in ("rel_l2", "output_rel_l2", "harm")}
        label = "rank correlation with measured harm: " + ", ".join(f"{key} {value:.2f}" for key, value in by.items())
        return label, [] if by["harm"] >= 0.9 else ["it should be 0.9 or more"]


def cases(cli: Path, names: list[str]) -> Iterator[Case]:
    print("| Model | Format | Nearest |", *(f"Rank {rank} |" for rank in RANKS), "Full GPTQ |")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            study = Study(cli, SUBJECTS[name](), Path(folder))
            # Most widths of the other two are no multiple of 256, which w4a8 needs.
            formats = ["nvfp4"] if name in ("smollm", "ddpm") else ["w4a8", "nvfp4"]
            ratios = {each: study.compare_roundings(each) for each in formats}
            for each, ratio in ratios.items():
                is_better = ratio > 1 if study.subject.measure == "PSNR" else ratio < 1
                yield f"{name} in {each}", [] if is_better else ["it is no better than nearest rounding"]
            if name != "gpt2":
                continue
            yield at_most("w4a8, KL over that of the search", ratios["w4a8"], 0.55)
            yield at_most("nvfp4, KL over that of the search", ratios["nvfp4"], 0.65)
            yield from (study.against_ggml(each) for each in ("q4_k", "q3_k"))
            study.add_sensitivities()
            yield study.fits()
            yield study.ranking()


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    sys.exit(scored(cases(Path(sys.argv[1]), sys.argv[2:] or list(SUBJECTS))))
