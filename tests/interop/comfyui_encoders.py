"""A specimen of each text encoder that ComfyUI knows, built by Load CLIP from a few seed tensors."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest import mock

import torch
from comfyui_specimens import MarkerOps, Opinion, Specimen, Tensors, fault_of, meta, parts_of, respelt

# isort: split
import comfy.sd

NODE = "Load CLIP (models/text_encoders)"
PAIR_NODE = "Load CLIP (Dual) (models/text_encoders)"
# Prompts of plain text pass through no tower.
TOWERS = ("visual.", "vision_model.", "audio_model.", "multi_modal_projector.", "audio_projector.")
Seeds = dict[str, int]  # The rows of each tensor.


@dataclass(frozen=True)
class Encoder:
    name: str  # Its first word is the member of TEModel.
    family: str
    clip_type: str  # As chosen in the node.
    seeds: Seeds
    tokenizer: str = ""
    partner: Seeds = field(default_factory=dict)  # The other file, where ComfyUI takes this one only in a pair.
    layout: dict[str, str] = field(default_factory=dict)  # From the module's names to those of the file.
    spare: str = "^$"  # Parameters that no prompt reaches.
    parts: tuple[str, ...] = TOWERS  # A file may lack each of these, but not a piece of one.
    extras: tuple[str, ...] = ()  # Published files may have these too.


def clip(last_block: int) -> Seeds:
    return {f"text_model.encoder.layers.{last_block}.mlp.fc1.weight": 1}


def t5(rows: int, layer: str = "wi_1") -> Seeds:
    return {f"encoder.block.23.layer.1.DenseReluDense.{layer}.weight": rows}


def llama(width: int, last_block: int = 0) -> Seeds:
    return {f"model.layers.{block}.post_attention_layernorm.weight": width for block in (0, last_block)}


def qwen3(width: int) -> Seeds:
    return llama(width) | {"model.layers.0.self_attn.q_norm.weight": 1}


def gemma(*blocks: int) -> Seeds:
    norms = {f"model.layers.{block}.self_attn.q_norm.weight": 1 for block in blocks}
    return norms | {"model.layers.0.post_feedforward_layernorm.weight": 1}


def borrowing(blocks: range) -> tuple[str, ...]:
    """The last blocks of a small Gemma 4 take their keys and values from earlier ones."""
    layers = ("k_proj", "k_norm", "v_proj")
    return (*TOWERS, *(f"model.layers.{block}.self_attn.{layer}." for block in blocks for layer in layers))


def qwen35(width: int) -> Seeds:
    return {f"model.language_model.layers.0.{name}": width for name in ("linear_attn.A_log", "input_layernorm.weight")}


def qwen3_vl(width: int) -> Seeds:
    return {f"model.visual.{name}.weight": width for name in ("deepstack_merger_list.0.norm", "merger.linear_fc2")}


SMALL_T5 = "encoder.block.0.layer.0.SelfAttention.k.weight"
QWEN25 = "model.layers.0.self_attn.k_proj.bias"
MUSIC = {"model.audio_decoder.projection.weight": 1}
# With these, ComfyUI builds MiniMax Music 3 of other layers.
MUSIC_OPTIONS = {
    f"model.{layer}.weight": 1
    for layer in (
        "embed_tokens_prefill", "lm_head_pruned", "layers.0.self_attn.qkv_proj", "layers.0.mlp.gate_up_proj",
        "audio_decoder.layers.0.self_attn.qkv_proj", "audio_decoder.layers.0.mlp.gate_up_proj",
    )
}  # fmt: skip
LTX_PROJECTIONS = tuple(
    f"text_embedding_projection.{stream}_aggregate_embed.{part}"
    for stream in ("audio", "video")
    for part in ("weight", "bias")
)
HEAD = {r"^model\.lm_head\.": "lm_head."}
HUB = HEAD | {r"^model\.": "model.language_model.", r"^visual\.": "model.visual."}

Clip = partial(
    Encoder, family="clip", clip_type="stable_diffusion", spare="text_projection",
    extras=("logit_scale", "text_model.embeddings.position_ids"),
)  # fmt: skip
T5 = partial(Encoder, extras=("encoder.embed_tokens.weight",))
Llm = partial(Encoder, layout=HEAD, spare=r"(model\.)?lm_head\.", extras=("lm_head.weight",))
Gemma = partial(Llm, family="gemma", clip_type="lumina2", tokenizer="spiece_model")
Gemma4 = partial(Llm, family="gemma4", clip_type="ltxv", tokenizer="tokenizer_json")
Qwen3 = partial(Llm, family="qwen3", clip_type="flux2")
Qwen35 = partial(Llm, family="qwen3.5", clip_type="stable_diffusion", layout=HUB)
Mistral = partial(Llm, family="mistral", clip_type="flux2", tokenizer="tekken_model")
Music = partial(Encoder, family="minimax-music-te", clip_type="minimax", tokenizer="tokenizer_json")

ENCODERS = [
    Clip("CLIP_L", seeds=clip(0)),
    # SD 2 reads the last block but one, and diffusers drops the last.
    Clip("CLIP_H", seeds=clip(22), parts=("text_model.encoder.layers.23.",)),
    Clip("CLIP_G", seeds=clip(30)),
    T5("T5_XXL", "t5-xxl", "sd3", t5(10240)),
    T5("T5_XXL UMT5", "t5-xxl", "wan", t5(10240), "spiece_model"),
    T5("T5_XXL_OLD", "t5-xxl", "cosmos", t5(65536, "wi")),
    T5("T5_XL", "t5", "stable_diffusion", t5(5120)),
    T5("T5_BASE", "t5", "stable_audio", {SMALL_T5: 768}),
    T5("T5_BASE UMT5", "t5", "ace", {SMALL_T5: 768}, "spiece_model"),
    T5("BYT5_SMALL_GLYPH", "t5", "hunyuan_image", {SMALL_T5: 384, SMALL_T5.replace(".k.", ".o."): 1},
       partner={QWEN25: 512}),
    Encoder("JINA_CLIP_2", "jina-clip-2", "newbie", {"model.encoder.layers.0.mixer.Wqkv.weight": 1}, "spiece_model",
            partner=gemma(0) | {"spiece_model": 1}),
    Encoder("T5_GEMMA", "t5-gemma", "stable_audio", {"model.encoder.layers.0.pre_self_attn_layernorm.weight": 1},
            "spiece_model"),
    Gemma("GEMMA_2_2B", seeds=gemma()),
    Gemma("GEMMA_3_4B", seeds=gemma(0)),
    Gemma("GEMMA_3_4B_VISION", seeds=gemma(0) | {"vision_model.embeddings.patch_embedding.weight": 1}),
    Gemma("GEMMA_3_12B", seeds=gemma(47) | {"model.layers.5.self_attn.v_proj.weight": 1}),
    Gemma4("GEMMA_4_E2B", seeds=gemma(34), parts=borrowing(range(15, 35))),
    Gemma4("GEMMA_4_E4B", seeds=gemma(41), parts=borrowing(range(24, 42))),
    Gemma4("GEMMA_4_12B", seeds=gemma(47)),
    Gemma4("GEMMA_4_12B for LTX-2", seeds=gemma(47), extras=LTX_PROJECTIONS),
    Gemma4("GEMMA_4_31B", seeds=gemma(59)),
    Encoder("GPT_OSS_20B", "gpt-oss", "lens",
            {"layers.0.self_attn.sinks": 1, "layers.0.mlp.experts.gate_up_proj.weight": 1}, "tokenizer_json",
            spare=r"norm\."),
    Llm("QWEN25_3B", "qwen2.5-vl", "omnigen2", {QWEN25: 256}),
    Llm("QWEN25_7B", "qwen2.5-vl", "qwen_image", {QWEN25: 512}),
    Qwen35("QWEN35_08B", seeds=qwen35(1024)),
    Qwen35("QWEN35_2B", seeds=qwen35(2048)),
    Qwen35("QWEN35_4B", seeds=qwen35(2560)),
    Qwen35("QWEN35_9B", seeds=qwen35(4096)),
    Qwen35("QWEN35_27B", seeds=qwen35(5120)),
    Llm("QWEN3VL_4B", "qwen3-vl", "krea2", qwen3_vl(2560), layout=HUB),
    Llm("QWEN3VL_8B", "qwen3-vl", "boogu", qwen3_vl(4096), layout=HUB),
    Llm("QWEN3VL_32B", "qwen3-vl", "minimax",
        {"visual.deepstack_merger_list.0.norm.weight": 1, "model.layers.49.self_attn.q_proj.weight": 1}),
    Qwen3("QWEN3_06B", seeds=qwen3(1024)),
    Qwen3("QWEN3_2B", seeds=qwen3(2048)),
    Qwen3("QWEN3_4B", seeds=qwen3(2560)),
    Qwen3("QWEN3_8B", seeds=qwen3(4096)),
    Llm("LLAMA3_8", "mistral", "hidream", llama(4096)),
    Mistral("MISTRAL3_24B", seeds=llama(5120, 39)),
    Mistral("MISTRAL3_24B_PRUNED_FLUX2", seeds=llama(5120)),
    Mistral("MINISTRAL_3_3B", seeds=llama(3072)),
    # ComfyUI detects a Qwen3 here, and then goes by the audio decoder.
    Music("QWEN3_8B MiniMax Music 3", seeds=MUSIC, layout=HEAD),
    Music("QWEN3_8B MiniMax Music 3, half pruned", seeds=MUSIC | {"model.lm_head_pruned.weight": 1}),
    Music("QWEN3_8B MiniMax Music 3, pruned", seeds=MUSIC | MUSIC_OPTIONS),
]  # fmt: skip


class EncoderOps(MarkerOps):
    class MoEExperts(torch.nn.Module):  # type: ignore[misc, unused-ignore]
        """ComfyUI has this layer only among its quantized ones, which get their weights as they load."""

        def __init__(self, num_experts: int, in_features: int, out_features: int, **_: Any) -> None:
            super().__init__()
            self.weight = torch.nn.Parameter(meta(num_experts, out_features, in_features))
            self.bias = torch.nn.Parameter(meta(num_experts, out_features))


@dataclass
class Loading:
    """Where Load CLIP stands when it begins to copy weights."""

    detected: str | None
    module: torch.nn.Module
    given: Tensors
    has_tokenizer: bool


_models: dict[str, torch.nn.Module] = {}


def classes() -> list[str]:
    return [member.name for member in comfy.sd.TEModel]


def sown(seeds: Seeds) -> Tensors:
    return {name: meta(rows, 1) for name, rows in seeds.items()}


def load(encoder: Encoder, tensors: Tensors) -> Loading:
    """Runs the node's own code, but for building the tokenizer and copying the weights."""
    files = [dict(tensors), sown(encoder.partner)] if encoder.partner else [dict(tensors)]
    with mock.patch("comfy.sd.CLIP") as made:
        comfy.sd.load_text_encoder_state_dicts(
            files, clip_type=comfy.sd.CLIPType[encoder.clip_type.upper()],
            model_options={"custom_operations": EncoderOps},
        )  # fmt: skip
    (target,), settings = made.call_args
    # OpenCLIP is detected after its renaming, and the others before theirs.
    member = comfy.sd.detect_te_model(tensors) or comfy.sd.detect_te_model(files[0])

    key = f"{encoder.name} {member} {settings['model_options']} {[name in tensors for name in MUSIC | MUSIC_OPTIONS]}"
    if key not in _models:
        with torch.device("meta"):
            _models[key] = target.clip(
                device="meta", dtype=torch.bfloat16, model_options=settings["model_options"], **target.params
            )
    with mock.patch("torch.nn.Module.load_state_dict", autospec=True, return_value=([], [])) as copy:
        _models[key].load_sd(files[0])
    module, given = copy.call_args_list[0].args[:2]
    has_tokenizer = all(data is not None for data in settings["tokenizer_data"].values())
    return Loading(member and member.name, module, given, has_tokenizer)


def opinion(tensors: Tensors, encoder: Encoder) -> Opinion:
    try:
        loading = load(encoder, tensors)
    except Exception as failure:
        return Opinion(None, repr(failure))
    if loading.detected is None:
        return Opinion(None, "not detected")
    if not loading.has_tokenizer:
        return Opinion(loading.detected, "lacks its tokenizer")

    absent = tuple(part for part in encoder.parts if not any(name.startswith(part) for name in loading.given))
    own = loading.module.state_dict()
    spare = {name: own[name] for name in own if name.startswith(absent) or re.match(encoder.spare, name)}
    return Opinion(loading.detected, fault_of(loading.module, spare | loading.given))


def specimen_of(encoder: Encoder, name: str, left_out: tuple[str, ...] = ()) -> Specimen:
    module = load(encoder, sown(encoder.seeds)).module
    fields = parts_of(module, partial(respelt, encoder.layout))
    # A block of T5 is a list of two unlike halves, and no stack.
    fields["stacks"] = {stack for stack in fields["stacks"] if not stack.endswith(".layer")}
    extras = {extra: meta(1, 1) for extra in encoder.extras}
    fields["tensors"] = extras | fields["tensors"]
    fields["buffers"] |= {*extras, *(key for key in fields["tensors"] if re.match(encoder.spare, key))}
    if encoder.tokenizer:
        fields["tensors"][encoder.tokenizer] = meta(1024, dtype=torch.uint8)
        # It is no parameter, and has a rule of its own.
        fields["buffers"].add(encoder.tokenizer)

    fields["tensors"] = {key: tensor for key, tensor in fields["tensors"].items() if not key.startswith(left_out)}
    for names in ("buffers", "stacks", "linears", "embeddings"):
        fields[names] = {key for key in fields[names] if not f"{key}.".startswith(left_out)}
    node = PAIR_NODE if encoder.family == "jina-clip-2" else NODE
    return Specimen(name, name.split()[0], encoder.family, node, opinion=partial(opinion, encoder=encoder), **fields)


def specimens() -> Iterator[Specimen]:
    for encoder in ENCODERS:
        whole = specimen_of(encoder, encoder.name)
        yield whole
        parts = tuple(respelt(encoder.layout, part) for part in encoder.parts)
        if any(name.startswith(parts) for name in whole.tensors):
            bare = specimen_of(encoder, f"{encoder.name} without its optional parts", parts)
            # Some are known by their tower.
            if bare.opinion(bare.tensors).detected == whole.comfy_class:
                yield bare
        _models.clear()
