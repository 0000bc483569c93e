"""Runs layers that Quantlens wrote through comfy-kitchen on a card: gpu_kitchen.py CLI FOLDER DEVICE."""

import sys
from importlib.metadata import version
from pathlib import Path

import comfy_kitchen
import comfy_kitchen.tensor as ck
import torch
from kitchen import FORMATS, Tensors, load_layer, marker_of, quantlens, relative_l2
from safetensors.torch import load_file, save_file

LAYER = "blocks.0.q"
# ComfyUI quantizes the input for these, unless the marker asks for full precision.
INPUT_LAYOUTS = {
    "float8_e4m3fn": "TensorCoreFP8Layout",
    "float8_e5m2": "TensorCoreFP8Layout",
    "mxfp8": "TensorCoreMXFP8Layout",
    "nvfp4": "TensorCoreNVFP4Layout",
}


def linear(tensors: Tensors, inputs: torch.Tensor, obeys_marker: bool = True) -> torch.Tensor:
    marker = marker_of(tensors, LAYER)
    weight = load_layer(tensors, LAYER, torch.bfloat16)
    layout = INPUT_LAYOUTS.get(marker["format"])
    least = getattr(ck, layout).MIN_SM_VERSION if layout else (0, 0)
    is_native = (torch.cuda.get_device_capability(inputs.device) if inputs.is_cuda else (0, 0)) >= least
    if (obeys_marker and marker.get("full_precision_matrix_mult")) or not is_native:
        return torch.nn.functional.linear(inputs, weight.dequantize())
    if layout is not None:
        options = {"dtype": tensors[f"{LAYER}.weight"].dtype} if layout == "TensorCoreFP8Layout" else {}
        inputs = ck.QuantizedTensor.from_float(inputs, layout, **options)
    return torch.nn.functional.linear(inputs, weight)


def try_layer(cli: Path, folder: Path, device: str, job: str, columns: int) -> bool:
    source, stored, decoded = (folder / f"kitchen_{name}.safetensors" for name in ("source", "stored", "decoded"))
    torch.manual_seed(1)
    original = (torch.randn(1024, columns) * 0.02).bfloat16()
    save_file({f"{LAYER}.weight": original}, source)
    quantlens(cli, "convert", source, stored, "--force", "--include", ".", "--format", *job.split())
    quantlens(cli, "convert", stored, decoded, "--force", "--format", "fp32")
    tensors, own = load_file(stored, device), load_file(decoded, device)[f"{LAYER}.weight"]
    inputs = torch.randn(256, columns, device=device).bfloat16()

    decoding = relative_l2(load_layer(tensors, LAYER).dequantize(), own)
    error = relative_l2(linear(tensors, inputs), inputs.float() @ original.to(device).float().T)
    line = f"{job}, {columns} columns: decodes {decoding:.1e} from ours; output {error:.2%} from the source's"
    if marker_of(tensors, LAYER).get("full_precision_matrix_mult"):
        try:
            linear(tensors, inputs, obeys_marker=False)
            line += "; also runs without full_precision_matrix_mult"
        except (ValueError, RuntimeError) as failure:
            line += f"; without full_precision_matrix_mult: {type(failure).__name__}: {str(failure)[:90]}"
    print(line)
    # Noise would be 100% or more, and 4-bit weights with 4-bit inputs come to about 22%.
    return decoding < 1e-2 and error < 0.3


def main() -> None:
    cli, folder, device = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
    backends = [name for name, facts in comfy_kitchen.list_backends().items() if facts["available"]]
    print(f"comfy-kitchen {version('comfy-kitchen')}, with {', '.join(backends)}; PyTorch {torch.__version__}")
    jobs = [(name, 1024) for name in FORMATS] + [("fp8", 1000)]
    jobs += [(f"{name} --scales search", 1024) for name in ("int8-convrot", "w4a4", "w4a8", "nvfp4")]
    failed = []
    for job, columns in jobs:
        try:
            if not try_layer(cli, folder, device, job, columns):
                failed.append(job)
        except (ValueError, RuntimeError, TypeError, AttributeError) as failure:
            print(f"{job}: {type(failure).__name__}: {str(failure)[:200]}")
            failed.append(job)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
