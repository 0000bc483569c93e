"""Installs the calibration node, runs ComfyUI's own sampler and text encoder through it, and converts with the result.

usage: check_node.py CLI, under ComfyUI's Python and with ComfyUI on the import path.
"""

import asyncio
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from comfyui_flux import WIDTH, dense_weights
from huggingface_hub import hf_hub_download
from kitchen import quantlens, relative_l2
from safetensors.torch import load_file, save_file
from scoring import scored

# isort: split
import comfy.ops
import comfy.sd
import execution
import folder_paths
import nodes

PROMPTS = [
    f"{style} of {subject}, {light}"
    for style, light in (("a photo", "at dawn"), ("an oil painting", "in heavy rain"), ("a sketch", "by candlelight"))
    for subject in ("an old fisherman mending his nets", "a village in the mountains", "three cats on a red sofa")
]
UNSEEN_PROMPT = "a poster of a steam train crossing a frozen river under the northern lights"
FLOATS = {"dtype": torch.float32}
Case = tuple[str, list[str]]


def holds(label: str, condition: bool) -> Case:
    return label, [] if condition else ["it does not hold"]


class Workshop:
    def __init__(self, cli: Path, folder: Path) -> None:
        self.cli, self.folder = cli, folder
        (folder / "custom_nodes").mkdir()
        self.installed = Path(quantlens(cli, "install-node", folder)["files"][0]["path"])
        asyncio.run(nodes.load_custom_node(str(self.installed)))
        folder_paths.set_output_directory(str(folder))
        self.encoder_file = Path(hf_hub_download("google-t5/t5-base", "model.safetensors"))
        self.clip = self.encoder(self.encoder_file)
        self.dense = folder / "flux.safetensors"
        save_file(dense_weights(), self.dense)

    def calibration(self, name: str) -> Path:
        return self.folder / "calibrations" / f"{name}.safetensors"

    def encoder(self, path: Path) -> Any:
        return comfy.sd.load_clip([str(path)], clip_type=comfy.sd.CLIPType.STABLE_AUDIO, model_options=dict(FLOATS))

    def model(self, path: Path) -> Any:
        return comfy.sd.load_diffusion_model(str(path), model_options=dict(FLOATS))

    def through(self, kind: str, model: Any, name: str, sensitivity: bool = False) -> Any:
        node = nodes.NODE_CLASS_MAPPINGS[f"QuantlensCalibrate{kind}"]
        return node().attach(model, name, sensitivity, node.INPUT_TYPES()["required"]["rank"][1]["default"])[0]

    def encoded(self, clip: Any, prompt: str) -> torch.Tensor:
        tokens: torch.Tensor = nodes.CLIPTextEncode().encode(clip, prompt)[0][0][0]
        return tokens

    def picture(self, model: Any, prompt: str, seed: int, side: int = 24, steps: int = 6) -> torch.Tensor:
        tokens = self.encoded(self.clip, prompt) * 5
        conditioning = [[tokens[..., :WIDTH], {"pooled_output": tokens.mean(1)}]]
        latent = {"samples": torch.zeros(1, 16, side, side)}
        arguments = (model, seed, steps, 1.0, "euler", "simple", conditioning, conditioning, latent)
        samples: torch.Tensor = nodes.KSampler().sample(*arguments)[0]["samples"]
        return samples

    def converted(self, source: Path, *options: Any) -> Path:
        output = Path(tempfile.mkdtemp(dir=self.folder)) / "model.safetensors"
        quantlens(self.cli, "convert", source, output, *options)
        return output


def failure_of(action: Any) -> str:
    try:
        action()
    except Exception as error:
        return str(error)
    return ""


def has_hooks(model: Any) -> bool:
    return any(module._forward_hooks or module._forward_pre_hooks for module in model.model.modules())


def sampler_cases(shop: Workshop) -> Iterator[Case]:
    model = shop.model(shop.dense)
    watched = shop.through("Model", model, "flux")
    pictures = [shop.picture(watched, prompt, seed) for seed, prompt in enumerate(PROMPTS)]
    yield holds("the picture is unchanged", torch.equal(pictures[0], shop.picture(model, PROMPTS[0], 0)))
    samples = int(load_file(shop.calibration("flux"))["img_in.samples"])
    yield holds("every step of every run is counted, and no other", samples == len(PROMPTS) * 6 * 12 * 12)

    picture = shop.picture(shop.through("Model", model, "flux", sensitivity=True), PROMPTS[0], 0)
    recorded = load_file(shop.calibration("flux"))
    felt = [key for key, value in recorded.items() if key.endswith(".sensitivity") and value > 0]
    yield holds("the second pass leaves it unchanged too", torch.equal(picture, pictures[0]))
    yield holds("it gives each layer a sensitivity", len(felt) == sum(key.endswith(".squares") for key in recorded))

    original = shop.picture(model, UNSEEN_PROMPT, 100)
    for name in ("w4a8", "nvfp4", "int8-convrot"):
        plain, calibrated = (
            relative_l2(
                shop.picture(shop.model(shop.converted(shop.dense, "--format", name, *options)), UNSEEN_PROMPT, 100),
                original,
            )
            for options in (["--scales", "search"], ["--calibration", shop.calibration("flux")])
        )
        yield holds(f"{name} is closer with the calibration, {calibrated:.2%} against {plain:.2%}", calibrated < plain)

    before = shop.calibration("flux").read_bytes()
    with mock.patch.object(model.model.diffusion_model.final_layer, "forward", side_effect=RuntimeError("broken")):
        failure = failure_of(lambda: shop.picture(watched, PROMPTS[0], 0))
    is_clean = not has_hooks(model) and shop.calibration("flux").read_bytes() == before
    yield holds("a failed run leaves no hook and no trace", failure == "broken" and is_clean)
    yield holds(
        "a name cannot leave the folder", "cannot name" in failure_of(lambda: shop.through("Model", model, "../x"))
    )


def other_weights_cases(shop: Workshop) -> Iterator[Case]:
    int8, cast = shop.model(shop.converted(shop.dense)), shop.model(shop.dense)
    # As when it is offloaded, each layer then fetches its weights during its call.
    cast.set_model_compute_dtype(torch.float32)
    shop.picture(shop.through("Model", shop.model(shop.dense), "one"), PROMPTS[0], 0)
    wanted = load_file(shop.calibration("one"))
    for name, model in (("int8", int8), ("cast", cast)):
        shop.picture(shop.through("Model", model, name), PROMPTS[0], 0)
        found = load_file(shop.calibration(name))
        worst = max(relative_l2(found[key], wanted[key]) for key in wanted if key.endswith(".squares"))
        yield holds(f"{name} weights give the same squares, within {worst:.2%}", worst < 0.05)

    hooks = sys.modules[
        nodes.NODE_CLASS_MAPPINGS["QuantlensCalibrateModel"].__module__.replace(".nodes", ".comfy_hooks")
    ]
    inputs = torch.randn(8, 4 * WIDTH)
    for name, model in (("int8", int8), ("dense", cast)):
        mlp, heard = model.model.diffusion_model.double_blocks[0].img_mlp, mock.Mock(return_value=None)
        with hooks.ComfyTaps(mlp).listening(heard):
            comfy.ops.linear_input_act(mlp[2], inputs, "gelu_tanh")
        is_right = heard.call_count == 1 and torch.allclose(heard.call_args[0][1], mlp[1](inputs))
        yield holds(f"a folded activation is heard once on {name} weights", is_right)


def clipping_cases(shop: Workshop) -> Iterator[Case]:
    weights, loud = load_file(shop.dense), shop.folder / "loud.safetensors"
    for part in ("weight", "bias"):
        weights[f"double_blocks.0.img_mlp.0.{part}"] *= 2048
    weights["double_blocks.0.img_mlp.2.weight"] /= 2048
    save_file(weights, loud)
    original = shop.picture(shop.through("Model", shop.model(loud), "loud"), PROMPTS[0], 0)
    errors = []
    for options in ([], ["--calibration", shop.calibration("loud")]):
        # Without fp8 hardware ComfyUI would decode the weights, and leave the inputs alone.
        with mock.patch("comfy.model_management.supports_fp8_compute", return_value=True):
            model = shop.model(shop.converted(loud, "--format", "fp8", *options))
        errors.append(relative_l2(shop.picture(model, PROMPTS[0], 0), original))
    yield holds(f"input_scale ends fp8's clipping, {errors[1]:.2%} against {errors[0]:.2%}", errors[1] < errors[0] / 2)


def encoder_cases(shop: Workshop) -> Iterator[Case]:
    # Later nodes clone what they are given.
    watched = shop.through("TextEncoder", shop.clip, "text").clone()
    outputs = [shop.encoded(watched, prompt) for prompt in PROMPTS]
    file = shop.calibration("text_t5base")
    before = file.read_bytes()
    yield holds("an encoder's output is unchanged", torch.equal(outputs[0], shop.encoded(shop.clip, PROMPTS[0])))
    yield holds("the encoder before the node records nothing", file.read_bytes() == before)
    failure = failure_of(lambda: shop.picture(shop.through("Model", shop.model(shop.dense), file.stem), "", 0))
    yield holds("another model's file is refused", "another model" in failure and file.read_bytes() == before)
    shop.encoded(shop.through("TextEncoder", shop.clip, "text", sensitivity=True), PROMPTS[0])
    yield holds("an encoder gets sensitivities", sum(key.endswith(".sensitivity") for key in load_file(file)) == 72)

    def error_with(*options: Any) -> float:
        # ComfyUI builds this encoder only from dense weights.
        decoded = shop.converted(shop.converted(shop.encoder_file, "--format", "w4a8", *options), "--format", "fp32")
        return relative_l2(shop.encoded(shop.encoder(decoded), UNSEEN_PROMPT), shop.encoded(shop.clip, UNSEEN_PROMPT))

    plain, calibrated = error_with("--scales", "search"), error_with("--calibration", file)
    yield holds(f"T5 in w4a8 is closer with the calibration, {calibrated:.2%} against {plain:.2%}", calibrated < plain)


def workflow_cases(shop: Workshop) -> Iterator[Case]:
    """Turns the example into a prompt as ComfyUI's page does, and has ComfyUI validate that."""
    workflow = json.loads((shop.installed / "example_workflows" / "calibrate.json").read_text())
    origins = {link[0]: [str(link[1]), link[2]] for link in workflow["links"]}
    prompt = {}
    with mock.patch("folder_paths.get_filename_list", return_value=["model.safetensors"]):
        for node in (node for node in workflow["nodes"] if node["type"] != "Note"):
            inputs = {socket["name"]: origins[socket["link"]] for socket in node["inputs"]}
            widgets = [
                name for name in nodes.NODE_CLASS_MAPPINGS[node["type"]].INPUT_TYPES()["required"] if name not in inputs
            ]
            values = [value for value in node["widgets_values"] if value != "randomize"]
            inputs |= dict(zip(widgets, values, strict=True))
            prompt[str(node["id"])] = {"class_type": node["type"], "inputs": inputs}
        is_valid, error, _, faults = asyncio.run(execution.validate_prompt("example", prompt, None))
    yield "the example workflow is valid", [] if is_valid and not faults else [str(error), str(faults)]


def print_cost(shop: Workshop) -> None:
    """A wider model or a larger picture makes the share smaller."""
    wide = shop.folder / "wide.safetensors"
    save_file(dense_weights(1536), wide)
    model = shop.model(wide)
    models = {"plain": model, "recorded": shop.through("Model", model, "wide")}
    seconds = dict.fromkeys(models, float("inf"))
    for name in [*models] * 2:
        started = time.monotonic()
        shop.picture(models[name], PROMPTS[0], 0, side=64, steps=12)
        seconds[name] = min(seconds[name], time.monotonic() - started)
    print(f"Recording and saving add {seconds['recorded'] / seconds['plain'] - 1:.0%} to {seconds['plain']:.1f} s.")


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
        shop = Workshop(Path(sys.argv[1]), Path(folder))
        groups = (sampler_cases, other_weights_cases, clipping_cases, encoder_cases, workflow_cases)
        status = scored(case for group in groups for case in group(shop))
        print_cost(shop)
    return status


if __name__ == "__main__":
    sys.exit(main())
