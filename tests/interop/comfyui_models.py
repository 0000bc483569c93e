"""A specimen of each diffusion model that ComfyUI knows, built by ComfyUI from a few seed tensors."""

import json
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any
from unittest import mock

import torch
from comfyui_seeds import SEEDS
from comfyui_specimens import MarkerOps, Opinion, Specimen, Tensors, fault_of, meta, parts_of, respelt

# isort: split
import comfy.model_detection
import comfy.supported_models

NODE = "Load Diffusion Model (models/diffusion_models)"
OTHER_NODES = {
    "depth-anything-3": "Load Depth Anything 3 (models/geometry_estimation)",
    "sam3": "Load Checkpoint (models/checkpoints)",  # Its text encoder is in the same file.
}
PREFIXES = ("", "model.diffusion_model.")
# The prefixes that makers chose.
OWN_PREFIXES = {
    "model.": ("auraflow", "hunyuan-dit", "hunyuan3d", "hunyuan3d-2.1", "hidream-o1"),
    "model.model.": ("hunyuan-video", "stable-audio"),
    "net.": ("cosmos", "cosmos-predict2", "anima", "pid"),
}

# A layout turns the module's names into those of a file. Tensors that get one name are stacked.
Layout = dict[str, str]
SCALES = {r"(_norm|\.norm|norms\.\d+)\.weight$": r"\1.scale"}
TENCENT = {
    r"^(txt_in\.t_embedder|\w+_in)\.in_layer\.": r"\1.mlp.0.",
    r"^(txt_in\.t_embedder|\w+_in)\.out_layer\.": r"\1.mlp.2.",
    r"c_embedder\.in_layer": "c_embedder.linear_1",
    r"c_embedder\.out_layer": "c_embedder.linear_2",
    r"(blocks\.\d+\.\w*mlp)\.0\.": r"\1.fc1.",
    r"(blocks\.\d+\.\w*mlp)\.2\.": r"\1.fc2.",
    r"\.lin\.": ".linear.",
    r"\.norm\.(q|k)(uery|ey)_norm": r".\1_norm",
    r"_attn\.": "_attn_",
}
PIXEL = {r"^(pixel_blocks\.\d+\.adaLN_modulation)_(msa|mlp)\.": r"\1.0."}
SAM = {
    r"^(detector\..*)\.[qkv]_proj\.(weight|bias)$": r"\1.in_proj_\2",
    r"(sam_mask_decoder\.transformer\..*\.mlp)\.0\.": r"\1.lin1.",
    r"(sam_mask_decoder\.transformer\..*\.mlp)\.2\.": r"\1.lin2.",
    r"(sam_mask_decoder\.transformer\.norm_final)\.": r"\1_attn.",
}
# ComfyUI saves a model in the module's own names, and its makers publish it in others.
LAYOUTS: dict[str, Sequence[Layout]] = {
    "flux": ({}, SCALES),
    "flux2": ({}, SCALES),
    "chroma": ({}, SCALES),
    "hunyuan3d": ({}, SCALES),
    "hunyuan-video": ({}, TENCENT),
    "stable-cascade": ({}, {r"\.to_[qkv]\.": ".in_proj_"}),
    "wan": ({}, {r"^(music_encoder\..*)\.[qkv]_proj\.": r"\1.in_proj_"}),
    "pid": ({}, PIXEL),
    "pixeldit": ({"^": "core."}, PIXEL | {"^": "core."}),
    "sam3": ({}, SAM),
}
# Parameters that a working file may lack.
SPARE = {
    "ltx2": r"(audio|video)_embeddings_connector\.",  # Older files keep them with the text encoder.
    "ace-step": r"projectors\.",  # Only training uses them.
    # The makers' files hold one norm for all the auxiliary heads, and nothing is masked outside training.
    "depth-anything-3": r"head\.scratch\.output_conv2_aux\.[1-3]\.2\.|.*\.mask_token",
    "sam3": r"tracker\.",  # Still pictures need no tracker.
}
# Short lists of unlike members, which are better listed by name than taken for blocks.
NO_STACKS = (".net", "convs", "scalers")
# Layers that lie beside the model, and that ComfyUI reads as it builds it.
BESIDE = ("cc_projection.", "conditioner.conditioners.")

_item = torch.Tensor.item
_modules: dict[str, torch.nn.Module] = {}


def classes() -> list[str]:
    return [model.__name__ for model in comfy.supported_models.models]


def item_or_one(tensor: torch.Tensor) -> float:
    """ACE-Step 1.5 asks a meta tensor for the size of a table that no file holds."""
    return 1 if tensor.is_meta else _item(tensor)


def built(config: Any, tensors: Tensors) -> torch.nn.Module:
    module: torch.nn.Module = built_with_wrapper(config, tensors).diffusion_model
    return module


def built_with_wrapper(config: Any, tensors: Tensors) -> Any:
    key = f"{type(config)} {config.unet_config}"
    if key not in _modules:
        config.custom_operations = MarkerOps
        config.set_inference_dtype(torch.bfloat16, None)
        beside = {name: torch.zeros(tensors[name].shape) for name in tensors if name.startswith(BESIDE)}
        with mock.patch("torch.Tensor.item", item_or_one), warnings.catch_warnings(action="ignore"):
            _modules[key] = config.get_model(beside, device=torch.device("meta"))
    return _modules[key]


def opinion(tensors: Tensors, metadata: dict[str, str], spare: Collection[str]) -> Opinion:
    """Takes the steps of Load Diffusion Model."""
    prefix = comfy.model_detection.unet_prefix_from_state_dict(tensors)
    inner = {name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)} or dict(tensors)
    try:
        config = comfy.model_detection.model_config_from_unet(inner, "", metadata=metadata)
        if config is None:
            return Opinion(None, "not detected")
        read = dict(config.unet_config)
        module = built(config, inner)
        given = config.process_unet_state_dict(inner)
    except Exception as failure:
        return Opinion(None, repr(failure))
    own = module.state_dict()
    # ComfyUI stops counting blocks at a gap, and runs the stump without a complaint.
    ignored = [f"ignores {name}" for name in given if name not in own and name not in spare]
    fault = fault_of(module, {name: own[name] for name in spare if name in own} | given)
    return Opinion(type(config).__name__, fault or next(iter(ignored), ""), read)


def sown(seeds: str) -> tuple[Tensors, Tensors, dict[str, str]]:
    """All the tensors that a row of SEEDS names, those of them that stay in the file, and the metadata."""
    tensors: Tensors = {}
    kept, settings = set(), {}
    for seed in seeds.split():
        name, _, value = seed.lstrip("+@").partition("=")
        if seed.startswith("@"):
            settings[name] = json.loads(value)
        elif "*" in name:
            stack, depth = name.split("*")
            tensors |= {f"{stack}.{number}.x": meta(1) for number in range(int(depth))}
        else:
            tensors[name] = meta(*map(int, (value or "1").split("x")))
            kept |= {name} if seed.startswith("+") else set()
    metadata = {"config": json.dumps({"transformer": settings})} if settings else {}
    return tensors, {name: tensors[name] for name in sorted(kept)}, metadata


def laid_out(module: torch.nn.Module, layout: Layout) -> dict[str, Any]:
    parts = parts_of(module, partial(respelt, layout))
    parts["stacks"] = {stack for stack in parts["stacks"] if not stack.endswith(NO_STACKS)}
    rows: dict[str, list[int]] = {}
    for name, tensor in module.state_dict().items():
        rows.setdefault(respelt(layout, name), []).extend(tensor.shape[:1])
    for name, counts in rows.items():
        if len(counts) > 1:
            parts["tensors"][name] = meta(sum(counts), *parts["tensors"][name].shape[1:])
            # ComfyUI splits the weight, and leaves its marker behind.
            parts["linears"].discard(name.removesuffix(".weight"))
    return parts


def specimens_of(family: str, name: str, seeds: str) -> Iterator[Specimen]:
    tensors, kept, metadata = sown(seeds)
    module = built(comfy.model_detection.model_config_from_unet(tensors, "", metadata=metadata), tensors)
    prefixes = PREFIXES + tuple(prefix for prefix, families in OWN_PREFIXES.items() if family in families)
    # LongCat is the one kind of Flux for which ComfyUI respells nothing.
    layouts = LAYOUTS[family] if family in LAYOUTS and name != "LongCatImage" else [{}]
    seen = []
    for layout, label in zip(layouts, (name, f"{name} as published"), strict=False):
        parts = laid_out(module, layout)
        if set(parts["tensors"]) in seen:
            continue
        seen.append(set(parts["tensors"]))
        spare = {*kept, *(key for key in parts["tensors"] if family in SPARE and re.match(SPARE[family], key))}
        parts["tensors"] |= kept
        parts["buffers"] |= spare
        yield Specimen(
            label, name.split()[0], family, OTHER_NODES.get(family, NODE), metadata=metadata, prefixes=prefixes,
            opinion=partial(opinion, metadata=metadata, spare=spare), **parts,
        )  # fmt: skip


def buildable(families: Collection[str] = ()) -> Iterator[tuple[str, dict[str, str]]]:
    """The rows of SEEDS for the given families, or for all, that this ComfyUI has a class for."""
    for family in families or SEEDS:
        rows = {name: seeds for name, seeds in SEEDS.get(family, {}).items() if name.split()[0] in classes()}
        if rows:
            yield family, rows
            _modules.clear()
        elif family in SEEDS:
            print(f"skipped {family}, which this ComfyUI lacks")


def specimens(families: Collection[str] = ()) -> Iterator[Specimen]:
    for family, rows in buildable(families):
        for name, seeds in rows.items():
            yield from specimens_of(family, name, seeds)
