"""Made-up inputs for the benchmarks."""

import json
import math
import os
import struct
import subprocess
from pathlib import Path

Tensors = dict[str, tuple[str, list[int]]]


def write_pattern(
    path: Path,
    tensors: Tensors,
    texts: dict[str, str] | None = None,
    metadata: dict[str, str] | None = None,
    signed: bool = True,
) -> Path:
    """Bytes that are moderate, finite numbers in every dtype."""
    widths = {"BF16": 2, "F32": 4}
    header, end = {}, 0
    tensors = tensors | {name: ("U8", [len(text)]) for name, text in (texts or {}).items()}
    for name, (dtype, shape) in tensors.items():
        begin, end = end, end + math.prod(shape) * widths.get(dtype, 1)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}
    text = json.dumps(header | ({"__metadata__": metadata} if metadata else {})).encode()
    sign_bit = 0x80 if signed else 0
    pattern = bytes(0x38 + byte % 6 + (byte & sign_bit) for byte in os.urandom(min(end, 1 << 20)))
    tail = "".join((texts or {}).values()).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for start in range(0, end - len(tail), len(pattern)):
            file.write(pattern[: end - len(tail) - start])
        file.write(tail)
    return path


def shapes_in(cli: Path, source: Path) -> dict[str, list[int]]:
    layers = json.loads(subprocess.check_output([cli, "inspect", source, "--json"]))["layers"]
    return {layer["name"]: layer["shape"] for layer in layers}


def lora_for(cli: Path, source: Path, rank: int, folder: Path) -> Path:
    factors: Tensors = {}
    for name, (rows, columns) in shapes_in(cli, source).items():
        factors[f"diffusion_model.{name}.lora_up.weight"] = ("BF16", [rows, rank])
        factors[f"diffusion_model.{name}.lora_down.weight"] = ("BF16", [rank, columns])
    return write_pattern(folder / f"rank_{rank}.safetensors", factors)


def calibration_for(cli: Path, source: Path, rank: int, folder: Path) -> Path:
    tensors: Tensors = {}
    for name, (_, columns) in shapes_in(cli, source).items():
        # Squares may not be negative, as the floats of the pattern are.
        tensors[f"{name}.squares"] = ("U8", [columns])
        tensors[f"{name}.sketch"] = ("F32", [rank, columns])
    return write_pattern(folder / f"rank_{rank}", tensors, metadata={"quantlens_calibration": "1"})
