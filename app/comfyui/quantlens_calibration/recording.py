"""One run of a model in ComfyUI, added to a calibration file."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import comfy.model_management
import comfy.utils
import server

from . import calibration
from .comfy_hooks import ComfyTaps
from .gather import Gatherer
from .sensitivity import Probe, SensitivityPass


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes" if seconds > 120 else f"{max(seconds, 2):.0f} seconds"


class Recording:
    def __init__(self, taps: ComfyTaps, path: Path, rank: int, device: Any, node: str | None) -> None:
        """Refuses a file that cannot be added to now, before the run is spent."""
        self.path = path
        self.node = node
        self.taps = taps
        self.layers = calibration.load(path)
        calibration.require_same_model(self.layers, self.taps.widths(), path)
        self.gatherer = Gatherer(self.taps, rank, device)
        self.summary = ""

    def tell(self, text: str) -> None:
        logging.info("Quantlens: %s", text)
        instance = getattr(server.PromptServer, "instance", None)
        if self.node is not None and hasattr(instance, "send_progress_text"):
            server.PromptServer.instance.send_progress_text(text, self.node)

    def save(self) -> None:
        self.layers = self.gatherer.added_to(self.layers)
        if self.layers:
            calibration.save(self.layers, self.path)
            most = max(layer.samples for layer in self.layers.values())
            lines = [f"Saved {self.path}: {len(self.layers)} layers, with up to {most:,} samples so far."]
        else:
            lines = [f"Nothing was recorded for {self.path.name}."]
        if silent := self.gatherer.silent_layers():
            lines.append(f"These layers never ran: {some_of(silent)}.")
        if spoilt := self.gatherer.spoilt_layers():
            lines.append(f"These layers were fed NaN or infinity, and are left out of this run: {some_of(spoilt)}.")
        self.summary = "\n".join(lines)
        self.tell(self.summary)

    def measure_sensitivity(self, probes: Sequence[Probe]) -> None:
        """After `save`, so that cancelling it loses nothing else."""
        if not probes or not self.layers:
            return
        trials = SensitivityPass(self.taps, probes)
        self.tell(f"Measuring sensitivity takes {trials.runs()} runs of the model, about {duration(trials.seconds)}.")
        bar = comfy.utils.ProgressBar(trials.runs())

        def after_each_run() -> None:
            comfy.model_management.throw_exception_if_processing_interrupted()
            bar.update(1)

        self.layers = trials.added_to(self.layers, after_each_run)
        calibration.save(self.layers, self.path)
        self.tell(f"{self.summary}\nSensitivity is measured too.")
