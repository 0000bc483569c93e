"""Has huggingface_hub parse a batch's model card, and a Markdown parser find its table, with hostile names in it."""

import hashlib
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import torch
from huggingface_hub import ModelCard
from kitchen import quantlens
from markdown_it import MarkdownIt
from safetensors.torch import save_file

NAMES = ["plain", "a`b [link](x) ![i](y) _em_ &amp; $1$ www.example.org #h"]
FORMATS = ["int8-convrot", "fp8", "nvfp4"]


def main() -> int:
    cli = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        sources = [Path(scratch) / f"{name}.safetensors" for name in NAMES]
        for source in sources:
            save_file({"blocks.0.attn.q.weight": torch.randn(256, 256).bfloat16()}, source)
        folder = Path(scratch) / "upload"
        options = ["--format", ",".join(FORMATS), "--base-model", "123/null"]
        report = quantlens(cli, "batch", *sources, "-o", folder, *options)

        card = ModelCard.load(report["card"])
        blocks = MarkdownIt("commonmark").enable("table").parse(card.text)
        spans = [span for block in blocks for span in block.children or []]
        code = {span.content for span in spans if span.type == "code_inline"}
        images = [str(span.attrs["src"]) for span in spans if span.type == "image"]
        outputs = [Path(job["output"]) for job in report["jobs"]]
        hashes = [f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}" for path in outputs]
        results = {
            "the base model is read as text": card.data.base_model == ["123/null"],
            "the relation is read": card.data.to_dict()["base_model_relation"] == "quantized",
            "there is no licence": card.data.license is None,
            "each output has a row": sum(block.type == "tr_open" for block in blocks) == len(outputs) + len(sources),
            "each name comes back as it was": all(path.name in code for path in outputs),
            "no name became markup": {span.type for span in spans} == {"text", "code_inline", "image"},
            "each hash is that of its file": all(line in card.text for line in hashes),
            "the one picture is an SVG": [ElementTree.parse(folder / name).getroot().tag[-3:] for name in images]
            == ["svg"],
            "no folder is named": Path(scratch).name not in card.content,
        }
    for claim, holds in results.items():
        print(f"{claim}: {'ok' if holds else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
