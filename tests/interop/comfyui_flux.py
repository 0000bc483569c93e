"""A Flux of two blocks, built, loaded and run by the ComfyUI on the import path."""

import logging
from enum import Enum
from pathlib import Path

import torch
from comfy.cli_args import args

# ComfyUI picks its device as it is imported.
args.cpu = True
logging.disable(logging.CRITICAL)

import comfy.model_management  # noqa: E402
import comfy.ops  # noqa: E402
import comfy.sd  # noqa: E402
from comfy.ldm.flux.model import Flux  # noqa: E402

WIDTH = 256


class Way(Enum):
    KERNELS = "kernels"
    DECODING = "decoding"  # As under a LoRA, or in a text encoder.
    CHECKPOINT = "Load Checkpoint"


def dense_weights(width: int = WIDTH) -> dict[str, torch.Tensor]:
    model = Flux(
        in_channels=16, out_channels=16, vec_in_dim=768, context_in_dim=WIDTH, hidden_size=width, mlp_ratio=4.0,
        num_heads=width // 128, depth=1, depth_single_blocks=1, axes_dim=[16, 56, 56], theta=10000, patch_size=2,
        qkv_bias=True, guidance_embed=False, txt_ids_dims=[], device="meta",
        operations=comfy.ops.disable_weight_init,
    )  # fmt: skip
    torch.manual_seed(1)
    weights = {}
    for name, tensor in model.state_dict().items():
        if "norm" in name and tensor.ndim == 1:
            weights[name.replace("_norm.weight", "_norm.scale")] = torch.ones(tensor.shape)
        elif tensor.ndim == 1:
            weights[name] = torch.randn(tensor.shape) * 0.1
        else:
            # Rows of unlike sizes, so that a scale on the wrong axis shows.
            weights[name] = (
                torch.randn(tensor.shape) * (torch.rand(len(tensor), 1) + 0.3) * 1.5 / tensor.shape[1] ** 0.5
            )
    return {name: tensor.bfloat16() for name, tensor in weights.items()}


def run(path: Path, way: Way) -> torch.Tensor:
    """One denoising step."""
    torch.set_grad_enabled(False)
    options = {"dtype": torch.float32}
    if way is Way.CHECKPOINT:
        patcher = comfy.sd.load_checkpoint_guess_config(str(path), False, False, model_options=options)[0]
    else:
        patcher = comfy.sd.load_diffusion_model(str(path), model_options=options)
    model = patcher.model.diffusion_model
    comfy.model_management.load_models_gpu([patcher], force_full_load=True)
    for module in model.modules():
        if way is Way.DECODING and hasattr(module, "in_features"):
            module.weight_function = [torch.clone]
    torch.manual_seed(2)
    inputs = (torch.randn(1, 16, 16, 16), torch.tensor([0.5]), torch.randn(1, 16, WIDTH), torch.randn(1, 768))
    try:
        result: torch.Tensor = model(*inputs, transformer_options={})
    finally:
        comfy.model_management.unload_all_models()
    return result.float()
