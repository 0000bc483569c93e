"""What it takes to see and to repeat the work of a model inside ComfyUI."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import comfy.ops
import torch

from .sensitivity import Probe
from .taps import Listener, Taps, tell


class ComfyTaps(Taps):
    """On int8 weights ComfyUI folds an MLP's activation into the next layer's kernel, and never calls that layer."""

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        names = {id(layer): name for name, layer in self.layers.items()}
        folded = getattr(comfy.ops, "linear_input_act", None)
        heard: set[str] = set()

        def noting(name: str, inputs: torch.Tensor, output: torch.Tensor) -> "torch.Tensor | None":
            heard.add(name)
            return listener(name, inputs, output)

        def watched(layer: Any, inputs: torch.Tensor, activation: Any, *more: Any, **options: Any) -> Any:
            assert folded is not None
            name = names.get(id(layer), "")
            heard.discard(name)
            output = folded(layer, inputs, activation, *more, **options)
            # With further arguments, what the layer is fed is not known here.
            if not name or name in heard or more or options:
                return output
            replaced = tell(listener, name, comfy.ops.INPUT_ACT_EAGER[activation](inputs), output)
            return output if replaced is None else replaced

        with super().listening(noting), patch.object(comfy.ops, "linear_input_act", folded and watched, create=True):
            yield


def copied(value: Any) -> Any:
    """Models use up the lists that they are given, and change some tensors in place."""
    if type(value) is dict:
        return {key: copied(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(copied(item) for item in value)
    return value.clone() if torch.is_tensor(value) else value


class CallRecorder:
    """Keeps a few calls of a model, spread evenly over however many there turn out to be."""

    def __init__(self, model: torch.nn.Module, wanted: int) -> None:
        self.model = model
        self.wanted = wanted
        self.calls = 0
        self.stride = 1
        self.kept: list[Any] = []

    @contextmanager
    def recording(self) -> Iterator[None]:
        with self.model.register_forward_pre_hook(self.note, with_kwargs=True):
            yield

    def note(self, _model: torch.nn.Module, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        if self.wanted > 0 and self.calls % self.stride == 0:
            self.kept.append(copied((arguments, options)))
        self.calls += 1
        if len(self.kept) > 4 * self.wanted:
            self.kept = self.kept[::2]
            self.stride *= 2

    def probes(self) -> list[Probe]:
        count = min(self.wanted, len(self.kept))
        return [partial(self.repeat, self.kept[(2 * i + 1) * len(self.kept) // (2 * count)]) for i in range(count)]

    def repeat(self, call: Any) -> Any:
        arguments, options = copied(call)
        return self.model(*arguments, **options)
