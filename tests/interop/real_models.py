"""Five real models, each with inputs to calibrate on and others to be scored on.

The language models are calibrated on legal prose, the GPL, and scored on Python's reference manual.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import skimage.data
import torch
import transformers
from diffusers import DDIMScheduler, UNet2DModel

CALIBRATION_TOKENS, SCORED_TOKENS, WINDOW_TOKENS = 2048, 4096, 512
Run = Callable[[], torch.Tensor]


@dataclass
class Subject:
    name: str
    model: torch.nn.Module
    layers: dict[str, Any]  # The linears that are quantized.
    calibrating: list[Run]
    scoring: list[Run]
    measure: str
    # Of the outputs of `scoring`, from those of the dense model.
    distance: Callable[[torch.Tensor, torch.Tensor], float]
    # What the sensitivity is measured on.
    felt: Callable[[torch.Tensor], torch.Tensor] = lambda output: output

    def outputs(self) -> list[torch.Tensor]:
        return [run() for run in self.scoring]

    def score(self, original: list[torch.Tensor]) -> float:
        return sum(self.distance(run(), old) for run, old in zip(self.scoring, original, strict=False)) / len(original)


def linears(model: torch.nn.Module, within: str) -> dict[str, Any]:
    return {name: m for name, m in model.named_modules() if isinstance(m, torch.nn.Linear) and within in name}


def linear_of(weight: torch.Tensor, bias: torch.Tensor) -> torch.nn.Linear:
    layer = torch.nn.Linear(weight.shape[1], weight.shape[0])
    layer.weight.data, layer.bias.data = weight.data.contiguous(), bias.data
    return layer


def divergence(predicted: torch.Tensor, original: torch.Tensor) -> float:
    return float((original.exp() * (original - predicted)).sum(-1).mean())


def relative_error(output: torch.Tensor, original: torch.Tensor) -> float:
    return float((output - original).square().sum().sqrt() / original.square().sum().sqrt())


def peak_signal_to_noise(pictures: torch.Tensor, original: torch.Tensor) -> float:
    errors = (pictures - original).square().flatten(1).mean(1)
    return sum(10 * math.log10(4 / error) for error in errors.tolist()) / len(errors)


def text_runs(name: str, run: Callable[[torch.Tensor], torch.Tensor]) -> tuple[list[Run], list[Run]]:
    def runs(text: str, count: int) -> list[Run]:
        tokens = transformers.AutoTokenizer.from_pretrained(name)(" ".join(text.split()), verbose=False).input_ids
        return [partial(run, window) for window in torch.tensor(tokens[:count]).view(-1, 1, WINDOW_TOKENS)]

    licence = (Path(__file__).parents[2] / "LICENSE").read_text()
    manual = " ".join(topics[key] for key in sorted(topics))[:80_000]
    return runs(licence, CALIBRATION_TOKENS), runs(manual, SCORED_TOKENS)


def language_model(name: str, within: str) -> Subject:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    for key, layer in list(model.named_modules()):
        # GPT-2 stores its matrices as [in, out].
        if isinstance(layer, transformers.Conv1D):
            model.set_submodule(key, linear_of(layer.weight.T, layer.bias))
    runs = text_runs(name, lambda tokens: model(tokens).logits[0].log_softmax(-1))
    # A small change in the roots of the probabilities, squared, is in proportion to the KL divergence.
    return Subject(name, model, linears(model, within), *runs, "KL", divergence, lambda logs: (logs / 2).exp())


def gpt2() -> Subject:
    return language_model("openai-community/gpt2", ".h.")


def smollm() -> Subject:
    return language_model("HuggingFaceTB/SmolLM2-135M", ".layers.")


def t5_encoder() -> Subject:
    name = "google/flan-t5-base"
    model = transformers.T5EncoderModel.from_pretrained(name)
    runs = text_runs(name, lambda tokens: model(tokens).last_hidden_state)
    return Subject(name, model, linears(model, ".block."), *runs, "relative L2", relative_error)


def vit() -> Subject:
    name = "google/vit-base-patch16-224"
    model = transformers.ViTModel.from_pretrained(name, add_pooling_layer=False)

    def run(photo: str) -> torch.Tensor:
        pixels = torch.tensor(getattr(skimage.data, photo)()) / 127.5 - 1
        pixels = pixels.permute(2, 0, 1) if pixels.ndim == 3 else pixels.expand(3, -1, -1)
        result: torch.Tensor = model(torch.nn.functional.interpolate(pixels[None], (224, 224), mode="area"))[0]
        return result

    calibrating: list[Run] = [partial(run, photo) for photo in ("astronaut", "coffee", "brick", "coins", "retina")]
    scoring: list[Run] = [partial(run, photo) for photo in ("chelsea", "rocket", "camera", "grass", "moon", "page")]
    return Subject(name, model, linears(model, "layer"), calibrating, scoring, "relative L2", relative_error)


class ConvolutionAsMatrix(torch.nn.Module):  # type: ignore[misc]  # PyTorch is not installed for linting.
    def __init__(self, convolution: Any) -> None:
        super().__init__()
        self.window = {key: getattr(convolution, key) for key in ("kernel_size", "stride", "padding")}
        self.matrix = linear_of(convolution.weight.flatten(1), convolution.bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.matrix(torch.nn.functional.unfold(x, **self.window).transpose(1, 2))
        side = math.isqrt(y.shape[1])
        return y.transpose(1, 2).reshape(len(x), -1, side, side)


def ddpm() -> Subject:
    """Four pictures to calibrate on and sixteen others to be scored on, each of ten DDIM steps."""
    name = "google/ddpm-cifar10-32"
    model = UNet2DModel.from_pretrained(name, low_cpu_mem_usage=False)
    for key, layer in list(model.named_modules()):
        if isinstance(layer, torch.nn.Conv2d) and "block" in key:
            model.set_submodule(key, ConvolutionAsMatrix(layer))
    scheduler = DDIMScheduler.from_pretrained(name)
    scheduler.set_timesteps(10)

    def run(seed: int) -> torch.Tensor:
        pictures = torch.randn(4, 3, 32, 32, generator=torch.Generator().manual_seed(seed))
        for step in scheduler.timesteps:
            pictures = scheduler.step(model(pictures, step).sample, step, pictures).prev_sample
        return pictures

    scoring: list[Run] = [partial(run, seed) for seed in range(1, 5)]
    return Subject(name, model, linears(model, ".matrix"), [partial(run, 0)], scoring, "PSNR", peak_signal_to_noise)


SUBJECTS = {"gpt2": gpt2, "t5": t5_encoder, "vit": vit, "smollm": smollm, "ddpm": ddpm}
