"""Models as ComfyUI builds them, without weights, and sparse files that stand in for them."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from comfy.cli_args import args

# ComfyUI picks its device as it is imported.
args.cpu = True
logging.disable(logging.CRITICAL)

import comfy.ops  # noqa: E402

Tensors = dict[str, torch.Tensor]
DTYPES = {
    torch.bfloat16: "BF16", torch.float16: "F16", torch.float32: "F32", torch.float64: "F64", torch.bool: "BOOL",
    torch.uint8: "U8", torch.int8: "I8", torch.int32: "I32", torch.int64: "I64",
}  # fmt: skip


class MarkerOps(comfy.ops.manual_cast):  # type: ignore[misc]
    """Given to a model as its `operations`, shows which layers would read markers in a quantized file."""

    class Linear(comfy.ops.manual_cast.Linear):  # type: ignore[misc]
        pass

    class Embedding(comfy.ops.manual_cast.Embedding):  # type: ignore[misc]
        pass

    class Conv2d(comfy.ops.manual_cast.Conv2d):  # type: ignore[misc]
        """It reads no markers, but ComfyUI-GGUF decodes it."""


@dataclass(frozen=True)
class Opinion:
    """What ComfyUI makes of a state dict."""

    detected: str | None  # The name of its class.
    fault: str = ""  # Empty if every parameter is there, in its size.
    config: Any = None  # All that detection read from the file.

    @property
    def loads(self) -> bool:
        return self.detected is not None and not self.fault


@dataclass
class Specimen:
    """One intact model at its real size. All names are those on disk, without an optional prefix."""

    name: str
    comfy_class: str
    family: str
    node: str  # As `check` prints it.
    tensors: Tensors
    opinion: Callable[[Tensors], Opinion]
    metadata: dict[str, str] = field(default_factory=dict)
    buffers: set[str] = field(default_factory=set)  # And whatever else ComfyUI does not miss.
    stacks: set[str] = field(default_factory=set)  # Such as "double_blocks" or "input_blocks.4.1.transformer_blocks".
    linears: set[str] = field(default_factory=set)  # The layers that read markers, without ".weight".
    embeddings: set[str] = field(default_factory=set)
    convolutions: set[str] = field(default_factory=set)
    prefixes: tuple[str, ...] = ("",)  # Under each of these the file is intact.

    def blocks_of(self, stack: str) -> list[str]:
        inside = (name.removeprefix(f"{stack}.") for name in self.tensors if name.startswith(f"{stack}."))
        return [f"{stack}.{number}" for number in sorted({int(name.split(".")[0]) for name in inside})]


def without(tensors: Tensors, part: str) -> Tensors:
    """All but the tensors of one layer or block."""
    return {name: tensor for name, tensor in tensors.items() if not name.startswith(f"{part}.")}


def meta(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device="meta")


def stacks_in(names: Iterable[str]) -> set[str]:
    """Whatever has numbered members that are made of layers, unlike the steps of a Sequential."""
    return {name[: found.start()] for name in names for found in re.finditer(r"\.\d+(?=\.[^.]+\.[^.]+)", name)}


def parts_of(module: torch.nn.Module, on_disk: Callable[[str], str] = str) -> dict[str, Any]:
    """The fields of a Specimen that a module built with MarkerOps gives. `on_disk` respells a tensor's name."""
    state = module.state_dict()
    parameters = {name for name, _ in module.named_parameters(remove_duplicate=False)}
    modules = dict(module.named_modules(remove_duplicate=False))

    def layers(kind: type) -> set[str]:
        return {
            on_disk(f"{name}.weight").removesuffix(".weight") for name in modules if isinstance(modules[name], kind)
        }

    def is_list(stack: str) -> bool:
        return isinstance(modules.get(stack), torch.nn.ModuleList)

    return {
        "tensors": {
            on_disk(name): meta(*value.shape, dtype=torch.bfloat16 if value.is_floating_point() else value.dtype)
            for name, value in state.items()
        },
        "buffers": {on_disk(name) for name in state if name not in parameters},
        "stacks": {on_disk(f"{stack}.").removesuffix(".") for stack in stacks_in(state) if is_list(stack)},
        "linears": layers(MarkerOps.Linear),
        "embeddings": layers(MarkerOps.Embedding),
        "convolutions": layers(MarkerOps.Conv2d),
    }


def fault_of(module: torch.nn.Module, given: Mapping[str, torch.Tensor]) -> str:
    """The first parameter that loading would leave unset, or could not copy. The names are the module's own."""
    for name, parameter in module.named_parameters():
        if name not in given:
            return f"lacks {name}"
        if given[name].shape != parameter.shape:
            return f"{name} is {list(given[name].shape)}, not {list(parameter.shape)}"
    return ""


def respelt(layout: Mapping[str, str], name: str) -> str:
    for pattern, replacement in layout.items():
        name = re.sub(pattern, replacement, name)
    return name


def write_sparse(path: Path, tensors: Mapping[str, torch.Tensor], metadata: Mapping[str, str] | None = None) -> None:
    """Writes a safetensors file whose meta tensors are holes, which read as zeros and take no room."""
    header: dict[str, Any] = {"__metadata__": dict(metadata)} if metadata else {}
    end = 0
    for name, tensor in sorted(tensors.items(), key=lambda item: -item[1].element_size()):
        start, end = end, end + tensor.numel() * tensor.element_size()
        header[name] = {"dtype": DTYPES[tensor.dtype], "shape": list(tensor.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + end)
        for name, tensor in tensors.items():
            if not tensor.is_meta:
                file.seek(8 + len(text) + header[name]["data_offsets"][0])
                file.write(tensor.flatten().view(torch.uint8).numpy().tobytes())
