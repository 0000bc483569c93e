"""Ways to spoil or respell a sound checkpoint, each with the rule that `check` should give for it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from kitchen import Tensors, marked_layers, marker_of
from safetensors.torch import load_file, save_file

PREFIX = "model.diffusion_model."
HEADER = "_quantization_metadata"


class Draft:
    """A checkpoint in memory. Each edit applies to all the layers that were quantized."""

    def __init__(self, path: Path, dense: Tensors) -> None:
        self.tensors: Tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
        self.metadata: dict[str, str] = {}
        self.markers = {layer: marker_of(self.tensors, layer) for layer in marked_layers(self.tensors)}
        self.dense = dense

    def save(self, path: Path) -> None:
        save_file({name: tensor.contiguous() for name, tensor in self.tensors.items()}, path, self.metadata or None)

    def set(self, suffix: str, make: Callable[[str], torch.Tensor]) -> Self:
        self.tensors |= {f"{layer}.{suffix}": make(layer) for layer in self.markers}
        return self

    def edit(self, suffix: str, change: Callable[[torch.Tensor], torch.Tensor]) -> Self:
        return self.set(suffix, lambda layer: change(self.tensors[f"{layer}.{suffix}"]))

    def drop(self, *suffixes: str) -> Self:
        self.tensors = {name: tensor for name, tensor in self.tensors.items() if not name.endswith(suffixes)}
        return self

    def rename(self, old: str, new: str) -> Self:
        self.tensors = {name.replace(old, new): tensor for name, tensor in self.tensors.items()}
        return self

    def prefix(self) -> Self:
        self.tensors = {PREFIX + name: tensor for name, tensor in self.tensors.items()}
        return self

    def add(self, name: str, tensor: torch.Tensor) -> Self:
        self.tensors[name] = tensor
        return self

    def marker_text(self, text: str) -> Self:
        return self.set("comfy_quant", lambda _: torch.tensor(list(text.encode()), dtype=torch.uint8))

    def marker(self, **fields: Any) -> Self:
        return self.marker_text(json.dumps(fields))

    def header_text(self, text: str) -> Self:
        self.metadata[HEADER] = text
        return self

    def header(self, prefix: str = "", **fields: Any) -> Self:
        return self.header_text(json.dumps({"layers": {prefix + n: fields or m for n, m in self.markers.items()}}))

    def unmarked(self) -> Self:
        return self.drop("comfy_quant")

    def legacy(self) -> Self:
        flag = torch.empty(0, dtype=torch.float8_e4m3fn)
        return self.unmarked().rename("weight_scale", "scale_weight").add("scaled_fp8", flag)

    def dense_weights(self) -> Self:
        return self.set("weight", lambda layer: self.dense[f"{layer}.weight"])

    def per_row(self, suffix: str) -> Self:
        """Repeats a tensor's one scale for every row."""
        rows = {layer: len(self.tensors[f"{layer}.weight"]) for layer in self.markers}
        return self.set(suffix, lambda layer: self.tensors[f"{layer}.{suffix}"].expand(rows[layer]).clone())

    def per_column(self, suffix: str, value: float) -> Self:
        return self.set(suffix, lambda layer: torch.full([self.dense[f"{layer}.weight"].shape[1]], value))


@dataclass
class Case:
    rule: str
    """Empty for a spelling that must work and give no error."""
    format: str
    edit: Callable[[Draft], object]
    repair_options: list[str] = field(default_factory=list)


INT8 = "int8-convrot"
TENSORWISE = "int8_tensorwise"

# Left out are the faults that only a GPU shows: those of dynamic VRAM's reader, and fp8 scales of shape [N,1].
CASES = {
    "markers in the header": Case("", INT8, lambda d: d.unmarked().header()),
    "prefixed keys": Case("", INT8, lambda d: d.prefix()),
    "prefixed keys and header": Case("", "nvfp4", lambda d: d.unmarked().prefix().header(PREFIX)),
    "fields under params": Case("", INT8, lambda d: d.marker(format=TENSORWISE, params={"convrot": True})),
    "int8 codes typed U8": Case("", INT8, lambda d: d.edit("weight", lambda t: t.view(torch.uint8))),
    "nvfp4 scales typed U8": Case("", "nvfp4", lambda d: d.edit("weight_scale", lambda t: t.view(torch.uint8))),
    "w4a8 scales typed U8": Case("", "w4a8", lambda d: d.edit("weight_s_rel", lambda t: t.view(torch.uint8))),
    "fp8 scale of shape [1]": Case("", "fp8", lambda d: d.edit("weight_scale", lambda t: t.reshape(1))),
    "fp8 scale of shape [1,1]": Case("", "fp8", lambda d: d.edit("weight_scale", lambda t: t.reshape(1, 1))),
    "nvfp4 scale of shape [1]": Case("", "nvfp4", lambda d: d.edit("weight_scale_2", lambda t: t.reshape(1))),
    "w4a4 scales of shape [N,1]": Case("flat-scale", "w4a4", lambda d: d.edit("weight_scale", lambda t: t[:, None])),
    "int8 scales in F16": Case("", INT8, lambda d: d.edit("weight_scale", lambda t: t.half())),
    "group size as text": Case("", INT8, lambda d: d.marker(format=TENSORWISE, convrot=True, convrot_groupsize="256")),
    "group size as a float": Case(
        "", INT8, lambda d: d.marker(format=TENSORWISE, convrot=True, convrot_groupsize=256.0)
    ),
    "legacy scaled_fp8": Case("legacy-scaled-fp8", "fp8", lambda d: d.legacy()),
    "convrot as text": Case("textual-convrot", INT8, lambda d: d.marker(format=TENSORWISE, convrot="false")),
    "header entry for no layer": Case("stray-header-entry", INT8, lambda d: d.header("gone.x.y.z.")),
    "header is not JSON": Case("damaged-marker-header", INT8, lambda d: d.header_text("{")),
    "header without layers": Case("damaged-marker-header", INT8, lambda d: d.header_text("{}")),
    "stray model key": Case("stray-model-key", INT8, lambda d: d.add("model.stray", torch.ones(1))),
    "zeroed markers": Case("damaged-marker", INT8, lambda d: d.edit("comfy_quant", torch.zeros_like)),
    "NUL after the marker": Case("damaged-marker", "fp8", lambda d: d.marker_text('{"format": "float8_e4m3fn"}\0')),
    "no format": Case("missing-format", INT8, lambda d: d.marker(convrot=True, convrot_groupsize=256, per_row=True)),
    "aliased format": Case("aliased-format", "int8-rowwise", lambda d: d.marker(format="int8_rowwise")),
    "hybrid_mxfp8": Case("aliased-format", "mxfp8", lambda d: d.marker(format="hybrid_mxfp8")),
    "unknown format": Case("foreign-format", INT8, lambda d: d.marker(format="int9")),
    "prefixed header, bare keys": Case("header-prefix", "nvfp4", lambda d: d.unmarked().header(PREFIX)),
    "bare header, prefixed keys": Case("header-prefix", "nvfp4", lambda d: d.unmarked().prefix().header()),
    "no weight": Case("missing-weight", INT8, lambda d: d.drop("linear2.weight")),
    "no int8 scale": Case("missing-scale", INT8, lambda d: d.drop("weight_scale")),
    "no fp8 scale": Case("missing-scale", "fp8", lambda d: d.drop("weight_scale")),
    "no second nvfp4 scale": Case("missing-scale", "nvfp4", lambda d: d.drop("weight_scale_2")),
    "no w4a8 row scales": Case("missing-scale", "w4a8", lambda d: d.drop("weight_s_channel")),
    "legacy scale name": Case("misnamed-scale", "fp8", lambda d: d.rename("weight_scale", "scale_weight")),
    "short nvfp4 scales": Case("wrong-shape", "nvfp4", lambda d: d.edit("weight_scale", lambda t: t[:100])),
    "wrong w4a8 group": Case("wrong-shape", "w4a8", lambda d: d.marker(format="asym_w4a8_int8", group_size=32)),
    "group of 128": Case(
        "bad-rotation", INT8, lambda d: d.marker(format=TENSORWISE, convrot=True, convrot_groupsize=128)
    ),
    "linear_dtype fp4": Case("bad-linear-dtype", "w4a4", lambda d: d.marker(format="convrot_w4a4", linear_dtype="fp4")),
    "fp8 scales [N]": Case("scale-grid", "fp8", lambda d: d.per_row("weight_scale")),
    "int8 scales [N]": Case("flat-scale", INT8, lambda d: d.edit("weight_scale", torch.flatten)),
    "w4a8 scales [N,1]": Case("flat-scale", "w4a8", lambda d: d.edit("weight_s_channel", lambda t: t[:, None])),
    "unmarked fp8": Case("undeclared-scales", "fp8", lambda d: d.unmarked()),
    "weight_scale_inv": Case("undeclared-scales", "fp8", lambda d: d.unmarked().rename("_scale", "_scale_inv")),
    "unmarked int8": Case("ambiguous-scales", INT8, lambda d: d.unmarked(), ["--assume", INT8]),
    "unmarked nvfp4": Case("ambiguous-scales", "nvfp4", lambda d: d.unmarked(), ["--assume", "nvfp4"]),
    "unmarked w4a8": Case("ambiguous-scales", "w4a8", lambda d: d.unmarked(), ["--assume", "w4a8"]),
    "bare codes": Case("packed-unmarked", INT8, lambda d: d.unmarked().drop("weight_scale")),
    "marks over dense weights": Case("stale-marker", INT8, lambda d: d.dense_weights()),
    "marker over dense weights": Case("stale-marker", "fp8", lambda d: d.dense_weights().drop("weight_scale")),
    "scales beside dense weights": Case("stray-scale", INT8, lambda d: d.dense_weights().unmarked()),
    "E5M2 marked E4M3": Case("dtype-mismatch", "fp8-e5m2", lambda d: d.marker(format="float8_e4m3fn")),
    "fp8 typed U8": Case("dtype-mismatch", "fp8", lambda d: d.edit("weight", lambda t: t.view(torch.uint8))),
    "stale header": Case("stale-header", INT8, lambda d: d.header(format="float8_e4m3fn")),
    "header lacks convrot": Case("markers-disagree", INT8, lambda d: d.header(format=TENSORWISE), ["--assume", INT8]),
    "legacy with a header": Case("legacy-with-header", "fp8", lambda d: d.legacy().header_text('{"layers": {}}')),
    "legacy E5M2": Case("legacy-recast", "fp8-e5m2", lambda d: d.legacy()),
    "legacy input scales": Case("legacy-input-scale", "fp8", lambda d: d.legacy().per_column("scale_input", 1)),
    "NaN scales": Case("bad-scale", INT8, lambda d: d.edit("weight_scale", lambda t: t * torch.nan)),
    "zeroed codes": Case("zeroed-codes", INT8, lambda d: d.edit("weight", torch.zeros_like)),
}
