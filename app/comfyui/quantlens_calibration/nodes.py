"""The two nodes, which pass a model on unchanged and record while it runs."""

import re
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import comfy.model_management
import folder_paths
from comfy.patcher_extension import WrappersMP

from .calibration import DEFAULT_RANK, CalibrationError
from .comfy_hooks import CallRecorder, ComfyTaps
from .gather import Gatherer
from .recording import Recording

KEY = "quantlens_calibration"
RECORDED_STEPS = 2


def file_named(name: str, suffix: str = "") -> Path:
    """Workflows are shared, so a name must not lead out of the output folder."""
    stem = name.strip().removesuffix(".safetensors")
    if not re.fullmatch(r"\w[\w .+-]*", stem):
        raise CalibrationError(f"'{name}' cannot name a calibration; use letters, digits, spaces, dots and dashes")
    return Path(folder_paths.get_output_directory()) / "calibrations" / f"{stem}{suffix}.safetensors"


def input_types(socket: str, kind: str, name: str) -> dict[str, Any]:
    name_tip = "The file in output/calibrations. Every run is added to it, so give each model its own name."
    sensitivity_tip = (
        "Also measure how much the output feels each layer, which a fit to a size needs. It runs the model again "
        "for each layer, so turn it on for one run only."
    )
    rank_tip = "How many directions of each layer's inputs are kept. More take more memory, and may round better."
    return {
        "required": {
            socket: (kind,),
            "name": ("STRING", {"default": name, "tooltip": name_tip}),
            "sensitivity": ("BOOLEAN", {"default": False, "tooltip": sensitivity_tip}),
            "rank": ("INT", {"default": DEFAULT_RANK, "min": 8, "max": 256, "step": 8, "tooltip": rank_tip}),
        },
        "hidden": {"node": "UNIQUE_ID"},
    }


class CalibrateModel:
    DESCRIPTION = "Records what each layer is fed while a sampler runs, for Quantlens. The picture does not change."
    CATEGORY = "Quantlens"
    RETURN_TYPES = ("MODEL",)
    FUNCTION = "attach"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return input_types("model", "MODEL", "my_model")

    def attach(self, model: Any, name: str, sensitivity: bool, rank: int, node: str | None = None) -> tuple[Any]:
        path = file_named(name)
        started: list[tuple[Recording, ExitStack]] = []

        # Some models already run layers on the prompt here, before the first step.
        def around_loading(executor: Any, *arguments: Any, **options: Any) -> Any:
            patcher = executor.class_obj.model_patcher
            taps = ComfyTaps(patcher.model.diffusion_model)
            # The sums come first, so that ComfyUI counts them when it decides what to offload.
            comfy.model_management.free_memory(Gatherer.bytes_needed(taps, rank), patcher.load_device)
            recording = Recording(taps, path, rank, patcher.load_device, node)
            with ExitStack() as listeners:
                listeners.enter_context(recording.gatherer.listening())
                started.append((recording, listeners))
                try:
                    return executor(*arguments, **options)
                finally:
                    started.clear()

        # Only within this one is the model ready to be called again.
        def around_steps(executor: Any, guider: Any, *arguments: Any, **options: Any) -> Any:
            recording, listeners = started[-1]
            calls = CallRecorder(guider.model_patcher.model.diffusion_model, RECORDED_STEPS if sensitivity else 0)
            with calls.recording():
                samples = executor(guider, *arguments, **options)
            listeners.close()
            recording.save()
            recording.measure_sensitivity(calls.probes())
            return samples

        model = model.clone()
        for kind, wrapper in ((WrappersMP.OUTER_SAMPLE, around_loading), (WrappersMP.SAMPLER_SAMPLE, around_steps)):
            model.remove_wrappers_with_key(kind, KEY)
            model.add_wrapper_with_key(kind, KEY, wrapper)
        return (model,)


def encoders_in(holder: Any) -> dict[str, ComfyTaps]:
    """By the suffix of their file. Layers outside any encoder get a file without one."""
    labels = {label for label, child in holder.named_children() if hasattr(child, "transformer")}

    def has_suffix(suffix: str, layer: str) -> bool:
        label = layer.partition(".")[0]
        return suffix == (f"_{label}" if label in labels else "")

    suffixes = ["", *(f"_{label}" for label in sorted(labels))]
    encoders = {suffix: ComfyTaps(holder, partial(has_suffix, suffix)) for suffix in suffixes}
    return {suffix: taps for suffix, taps in encoders.items() if taps.layers}


class CalibrateTextEncoder:
    DESCRIPTION = "Records what each layer is fed while prompts are encoded, for Quantlens. Each encoder gets a file."
    CATEGORY = "Quantlens"
    RETURN_TYPES = ("CLIP",)
    FUNCTION = "attach"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return input_types("clip", "CLIP", "my_encoder")

    def attach(self, clip: Any, name: str, sensitivity: bool, rank: int, node: str | None = None) -> tuple[Any]:
        holder = clip.cond_stage_model
        encoders = {file_named(name, suffix): taps for suffix, taps in encoders_in(holder).items()}

        def encode(*arguments: Any, **options: Any) -> Any:
            def run() -> Any:
                return type(holder).encode_token_weights(holder, *arguments, **options)

            # The card may be full by now, and a prompt has few tokens.
            recordings = [Recording(taps, path, rank, "cpu", node) for path, taps in encoders.items()]
            with ExitStack() as listeners:
                for recording in recordings:
                    listeners.enter_context(recording.gatherer.listening())
                result = run()
            for recording in recordings:
                recording.save()
            for recording in recordings:
                recording.measure_sensitivity([run] if sensitivity else [])
            return result

        clip = clip.clone()
        # Unlike a method set on the clone, this patch is handed on by later nodes.
        clip.patcher.add_object_patch("encode_token_weights", encode)
        return (clip,)


NODE_CLASS_MAPPINGS = {"QuantlensCalibrateModel": CalibrateModel, "QuantlensCalibrateTextEncoder": CalibrateTextEncoder}
NODE_DISPLAY_NAME_MAPPINGS = {
    "QuantlensCalibrateModel": "Calibrate Model (Quantlens)",
    "QuantlensCalibrateTextEncoder": "Calibrate Text Encoder (Quantlens)",
}
