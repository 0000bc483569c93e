"""Listens to the linear layers of a PyTorch model."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeAlias

import torch

# Gets a layer's name, its input and its output. If it returns a tensor, that replaces the output.
Listener: TypeAlias = Callable[[str, torch.Tensor, torch.Tensor], "torch.Tensor | None"]


def is_linear(module: torch.nn.Module) -> bool:
    """ComfyUI's quantized layers are not torch.nn.Linear. A bank of experts has the same attributes."""
    has_sides = all(isinstance(getattr(module, side, None), int) for side in ("in_features", "out_features"))
    return has_sides and not hasattr(module, "num_experts")


def tell(listener: Listener, name: str, inputs: Any, output: Any) -> "torch.Tensor | None":
    if not torch.is_tensor(inputs) or not torch.is_tensor(output) or inputs.numel() == 0:
        return None
    # A CUDA graph would repeat the sums on the card, and not the counting here.
    if inputs.is_cuda and torch.cuda.is_current_stream_capturing():
        return None
    with torch.autocast("cuda" if inputs.is_cuda else "cpu", enabled=False):
        return listener(name, inputs, output)


class Taps:
    def __init__(self, model: torch.nn.Module, wanted: Callable[[str], bool] = bool) -> None:
        """`wanted` chooses among the layers by name."""
        self.layers: dict[str, Any] = {
            name: module for name, module in model.named_modules() if is_linear(module) and wanted(name)
        }

    def widths(self) -> dict[str, int]:
        return {name: layer.in_features for name, layer in self.layers.items()}

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        def hook(name: str, _layer: Any, inputs: tuple[Any, ...], output: Any) -> Any:
            return tell(listener, name, inputs[0], output) if inputs else None

        with ExitStack() as hooks:
            for name, layer in self.layers.items():
                hooks.callback(layer.register_forward_hook(partial(hook, name)).remove)
            yield
