"""ggml's own quantizers, from a packaged llama.cpp, and whole files through gguf-py."""

import ctypes
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, GGUFReader, GGUFWriter, quants
from numpy.typing import NDArray

SMALL_TYPES = ["q8_0", "q5_1", "q5_0", "q4_1", "q4_0"]
K_TYPES = ["q6_k", "q5_k", "q4_k", "q3_k", "q2_k"]
TYPES = SMALL_TYPES + K_TYPES
READ_TYPES = [*TYPES, "iq4_nl", "iq4_xs"]
Array: TypeAlias = NDArray[Any]
Stored = tuple[str, Array]  # The name of a type, and values or the bytes of rows.


@cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(os.environ.get("GGML_LIBRARY", "build/ggml/lib/libggml-base.so"))


def type_named(name: str) -> GGMLQuantizationType:
    return GGMLQuantizationType[name.upper()]


def quantize(values: Array, name: str, importance: Array | None = None) -> Array:
    """On one thread. `importance` has a float32 for each column."""
    block, size = GGML_QUANT_SIZES[type_named(name)]
    rows, columns = values.shape
    values, stored = np.ascontiguousarray(values, np.float32), np.ones((rows, columns // block * size), np.uint8)
    pointers = (array.ctypes.data_as(ctypes.c_void_p) for array in (values, stored))
    weights = None if importance is None else importance.ctypes.data_as(ctypes.c_void_p)
    library().ggml_quantize_chunk(int(type_named(name)), *pointers, *map(ctypes.c_int64, (0, rows, columns)), weights)
    return stored


def decode(name: str, stored: Array) -> Array:
    values: Array = quants.dequantize(stored, type_named(name))
    return values


def write_file(path: Path, tensors: Mapping[str, Stored], label: str | None, pairs: Mapping[str, Any] = {}) -> None:
    writer = GGUFWriter(path, label or "")
    if label is None:
        writer.kv_data[0].clear()
    for key, value in pairs.items():
        adders = {str: writer.add_string, bool: writer.add_bool, int: writer.add_uint32, list: writer.add_array}
        adders[type(value)](key, value)
    for name, (type_name, data) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=type_named(type_name))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def read_file(path: Path) -> dict[str, Stored]:
    return {
        tensor.name: (tensor.tensor_type.name.lower(), np.array(tensor.data)) for tensor in GGUFReader(path).tensors
    }
