"""Listens to the linear layers of a PyTorch model."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeAlias

import torch

# Gets a layer's name, its input and its output. If it returns a tensor, that replaces the output.
Listener: TypeAlias = Callable[[str, torch.Tensor, torch.Tensor], "torch.Tensor | None"]


class Taps:
    def __init__(self, model: torch.nn.Module) -> None:
        # ComfyUI's quantized layers are not torch.nn.Linear, so layers are known by this attribute.
        self.layers: dict[str, Any] = {
            name: module
            for name, module in model.named_modules()
            if isinstance(getattr(module, "in_features", None), int)
        }

    def widths(self) -> dict[str, int]:
        return {name: layer.in_features for name, layer in self.layers.items()}

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        def hook(name: str, _layer: Any, inputs: tuple[Any, ...], output: Any) -> Any:
            is_plain = len(inputs) > 0 and torch.is_tensor(inputs[0]) and torch.is_tensor(output)
            return listener(name, inputs[0], output) if is_plain and inputs[0].numel() > 0 else None

        with ExitStack() as hooks:
            for name, layer in self.layers.items():
                hooks.callback(layer.register_forward_hook(partial(hook, name)).remove)
            yield
