"""Specimens of the common VAEs and ControlNets, built by ComfyUI's loaders from a few seed tensors."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest import mock

import torch
from comfyui_models import SCALES, Layout, sown
from comfyui_seeds import DOUBLE, LABEL, SD, XL, unet
from comfyui_specimens import MarkerOps, Opinion, Specimen, Tensors, fault_of, meta, parts_of, respelt, without

# isort: split
import comfy.controlnet
import comfy.sd
import comfy.utils

VAE_NODE = "Load VAE (models/vae)"
CONTROL_NODE = "Load ControlNet Model (models/controlnet)"

KL = "decoder.up.3.upsample.conv.weight decoder.conv_in.weight="
FLUX2 = "post_quant_conv.weight=32x32 bn.running_mean"
WAN = "decoder.middle.0.residual.0.gamma decoder.head.0.gamma=96 decoder.head.2.weight=3 encoder.conv1.weight=96x3"
KL_OF_DIFFUSERS = {
    r"\.down\.(\d)\.block\.": r".down_blocks.\1.resnets.",
    r"\.down\.(\d)\.downsample\.": r".down_blocks.\1.downsamplers.0.",
    **{rf"\.up\.{level}\.block\.": f".up_blocks.{3 - level}.resnets." for level in range(4)},
    **{rf"\.up\.{level}\.upsample\.": f".up_blocks.{3 - level}.upsamplers.0." for level in range(4)},
    **{rf"\.mid\.block_{number + 1}\.": f".mid_block.resnets.{number}." for number in range(2)},
    r"attn_1\.([qkv])\.": r"attn_1.to_\1.",
    r"attn_1\.proj_out\.": "attn_1.to_out.0.",
    r"attn_1\.norm\.": "attn_1.group_norm.",
    r"\.mid\.attn_1\.": ".mid_block.attentions.0.",
    "nin_shortcut": "conv_shortcut",
    "norm_out": "conv_norm_out",
}
HINT = "zero_convs.0.0.weight input_hint_block.0.weight=16x3"
FLUX = f"{DOUBLE} img_in.weight=3072x64 txt_in.weight=3072x4096 vector_in.in_layer.weight=3072x768"
# ComfyUI's table of names also has those that diffusers gives the same layers in Flux.2.
FLUX2_NAMES = r"\.(linear_in|linear_out|to_qkv_mlp_proj|to_out)\.(weight|bias)$"
GUIDED = "guidance_in.in_layer.weight"


@dataclass(frozen=True)
class Vae:
    name: str
    family: str
    seeds: str  # As in comfyui_seeds.py.
    layout: Layout = field(default_factory=dict)


VAES = [
    Vae("VAE of SD and SDXL", "vae-sd", f"{KL}512x4 post_quant_conv.weight=4x4"),
    Vae("VAE of SDXL from diffusers", "vae-sd", f"{KL}512x4 post_quant_conv.weight=4x4", KL_OF_DIFFUSERS),
    Vae("VAE of SD3 and Flux", "vae-sd", f"{KL}512x16"),
    Vae("VAE of Flux.2", "vae-sd", f"{KL}512x32 {FLUX2}", KL_OF_DIFFUSERS),
    Vae("VAE of Flux.2 with the small decoder", "vae-sd", f"{KL}384x32 {FLUX2}"),
    Vae("VAE of Wan 2.1", "vae-wan", WAN),
    Vae(
        "VAE of MiniMax-H3", "minimax-h3-vae", "decoder.transformer_blocks.0.scale1 encoder.down.5.block.0.conv1.weight"
    ),
]
UNET_CONTROLS = {
    "ControlNet for SD 1.5": unet(SD, 1, 768, HINT),
    "ControlNet for SD 2": unet(SD, 1, 1024, HINT),
    "ControlNet for SDXL": unet(XL, 10, 2048, f"{LABEL}2816 {HINT}"),
}

Loader = Callable[[Tensors], Any]


def load_vae(tensors: Tensors) -> None:
    # As if the file had markers, to see which layers would read them.
    with (
        mock.patch("comfy.utils.detect_layer_quantization", return_value={}),
        mock.patch("comfy.ops.mixed_precision_ops", return_value=MarkerOps),
    ):
        comfy.sd.VAE(tensors)


def load_control(tensors: Tensors) -> None:
    comfy.controlnet.load_controlnet_state_dict(tensors, model_options={"custom_operations": MarkerOps})


def loading(loader: Loader, tensors: Tensors) -> tuple[torch.nn.Module, Tensors]:
    """The module that the loader builds, and the tensors that it would copy into it."""
    with (
        torch.device("meta"),
        mock.patch("comfy.model_management.unet_offload_device", return_value=torch.device("meta")),
        mock.patch("torch.nn.Module.load_state_dict", autospec=True, return_value=([], [])) as copy,
    ):
        loader(dict(tensors))
    if not copy.called:
        raise LookupError("not detected")
    module, given = copy.call_args.args[:2]
    return module, given


def unfilled(tensors: Tensors) -> Iterator[str]:
    """ComfyUI stacks q, k and v in new memory, and does not notice if one is absent."""
    for name in tensors:
        for letter in "qkv":
            if (sibling := re.sub(r"(\.to_|\.add_)[qkv](?=[._])", rf"\g<1>{letter}", name)) not in tensors:
                yield f"lacks {sibling}"


def opinion(tensors: Tensors, loader: Loader) -> Opinion:
    try:
        module, given = loading(loader, tensors)
    except Exception as failure:
        return Opinion(None, repr(failure))
    own = module.state_dict()
    # A VAE without its encoder still decodes.
    if not any(name.startswith("encoder.") for name in given):
        given = {name: own[name] for name in own if name.startswith(("encoder.", "quant_conv."))} | given
    # ComfyUI stops counting blocks at a gap, and runs the stump without a complaint.
    ignored = [f"ignores {name}" for name in given if name not in own]
    faults = [fault_of(module, given), *unfilled(tensors), *ignored]
    # A ControlNet with a prefix is loaded through a holder.
    return Opinion(type(getattr(module, "control_model", module)).__name__, next(filter(None, faults), ""))


def specimen(name: str, family: str, loader: Loader, fields: dict[str, Any]) -> Specimen:
    judge = partial(opinion, loader=loader)
    node = VAE_NODE if loader is load_vae else CONTROL_NODE
    return Specimen(name, str(judge(fields["tensors"]).detected), family, node, opinion=judge, **fields)


def vaes() -> Iterator[Specimen]:
    for vae in VAES:
        module, _ = loading(load_vae, sown(vae.seeds)[0])
        fields = parts_of(module, partial(respelt, vae.layout))
        # Blocks of convolutions differ from each other, and their number is fixed, so each is listed by name.
        fields["stacks"] = {stack for stack in fields["stacks"] if stack.endswith("transformer_blocks")}
        # In diffusers the attention is made of Linears.
        attention = {name: tensor for name, tensor in fields["tensors"].items() if ".attentions." in name}
        fields["tensors"] |= {name: meta(*tensor.shape[:2]) for name, tensor in attention.items()}
        yield specimen(vae.name, vae.family, load_vae, fields)
        decoder = without(without(fields["tensors"], "encoder"), "quant_conv")
        if opinion(decoder, load_vae).loads:
            yield specimen(f"{vae.name}, decoder only", vae.family, load_vae, fields | {"tensors": decoder})


def instantx(double: int, single: int, guided: bool, modes: int) -> Tensors:
    """InstantX publishes under the names of diffusers, with q, k and v apart."""
    config = {"depth": double, "depth_single_blocks": single, "hidden_size": 3072}
    seeds = f"{FLUX} double_blocks*{double} single_blocks*{single} {GUIDED if guided else ''}"
    own = xlabs(seeds).state_dict()
    tensors = {name: meta(*own[name].shape) for name in own if name.startswith("controlnet_")}
    for name, place in comfy.utils.flux_to_diffusers(config).items():
        target, part = (place, None) if isinstance(place, str) else place[:2]
        if target in own and not re.search(FLUX2_NAMES, name):
            shape = own[target].shape
            tensors[name] = meta(part[2], *shape[1:]) if part else meta(*shape)
    return tensors | ({"controlnet_mode_embedder.weight": meta(modes, 3072)} if modes else {})


def xlabs(seeds: str) -> torch.nn.Module:
    marks = "controlnet_blocks.0.weight double_blocks.0.img_attn.norm.key_norm.scale"
    return loading(load_control, sown(f"{seeds} {marks}")[0])[0]


def controls() -> Iterator[Specimen]:
    for name, seeds in UNET_CONTROLS.items():
        module, _ = loading(load_control, sown(seeds)[0])
        yield specimen(name, "controlnet-sd", load_control, parts_of(module) | {"prefixes": ("", "control_model.")})

    for name, more in (("dev", f"double_blocks*2 {GUIDED}"), ("schnell", "double_blocks*3")):
        fields = parts_of(xlabs(f"{FLUX} {more}"), partial(respelt, SCALES))
        fields["stacks"].add("controlnet_blocks")
        yield specimen(f"ControlNet for Flux {name} by XLabs", "controlnet-flux", load_control, fields)

    for name, tensors in (
        ("union", instantx(5, 10, guided=True, modes=10)),
        ("plain", instantx(6, 0, guided=True, modes=0)),
        ("schnell", instantx(4, 4, guided=False, modes=0)),
    ):
        stacks = ("transformer_blocks", "single_transformer_blocks", "controlnet_blocks", "controlnet_single_blocks")
        fields = {
            "tensors": tensors,
            "stacks": {stack for stack in stacks if len(without(tensors, stack)) < len(tensors)},
        }
        yield specimen(f"ControlNet for Flux by InstantX, {name}", "controlnet-flux-instantx", load_control, fields)


def specimens() -> Iterator[Specimen]:
    yield from vaes()
    yield from controls()
