"""Times Quantlens, cp and any peers in turn on one file, and prints medians, ratios and peak memory."""

import argparse
import ctypes
import json
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from array import array
from dataclasses import dataclass, field
from pathlib import Path

from made_files import Tensors, calibration_for, lora_for, write_pattern

FORMATS = [
    "int8-convrot", "int8-rowwise", "fp8", "fp8-e5m2", "mxfp8", "nvfp4", "w4a4", "w6a8", "w5a8", "w4a8", "w3a8",
]  # fmt: skip
GGUF_TYPES = ["q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "q6_k", "q5_k", "q4_k", "q3_k", "q2_k"]
GGML_NUMBERS = {"q6_k": 14, "q5_k": 13, "q4_k": 12, "q3_k": 11, "q2_k": 10}
SECTIONS = ["formats", "gguf", "peers", "sources", "calibration", "candidates", "shapes", "disk", "scale"]


@dataclass
class Job:
    name: str
    command: str
    """For the shell, with {cli}, {src}, {dst}, {gguf} and {quantized} to fill in."""
    prepare: str = ""
    slow: bool = False
    seconds: list[float] = field(default_factory=list)
    peak: int = 0


@dataclass
class Bench:
    cli: Path
    folder: Path
    runs: int

    def execute(self, command: str, source: Path) -> tuple[float, int]:
        names = {"cli": self.cli, "src": source, "dst": self.output, "quantized": self.folder / "quantized.safetensors"}
        names["gguf"] = self.output.with_suffix(".gguf")
        for name, path in names.items():
            command = command.replace(f"{{{name}}}", shlex.quote(str(path)))
        # GNU time starts the job from a small process; a child of this one would begin with Python's memory.
        with tempfile.NamedTemporaryFile("r") as usage:
            timed = ["/usr/bin/time", "-q", "-f", "%M", "-o", usage.name, "sh", "-c", command]
            start = time.perf_counter()
            done = subprocess.run(timed, cwd=self.folder, capture_output=True, text=True, check=False)
            seconds = time.perf_counter() - start
            if done.returncode != 0:
                raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
            return seconds, int(usage.read()) * 1024

    @property
    def output(self) -> Path:
        return self.folder / "out.safetensors"

    def warm_memory(self) -> None:
        """A virtual machine returns idle memory to its host, and a job that has to fetch it back is far slower."""
        block = bytes(1 << 20)
        with tempfile.TemporaryFile(dir=self.folder) as file:
            for _ in range(2000):
                file.write(block)

    def table(self, title: str, source: Path, jobs: list[Job]) -> None:
        """The first job is the yardstick. Jobs take turns, so that a busy moment hits them alike."""
        for run in range(self.runs):
            for job in jobs:
                if job.slow and run > 0:
                    continue
                if job.prepare:
                    self.execute(job.prepare, source)
                self.warm_memory()
                seconds, peak = self.execute(job.command, source)
                self.output.unlink(missing_ok=True)
                self.output.with_suffix(".gguf").unlink(missing_ok=True)
                job.seconds.append(seconds)
                job.peak = max(job.peak, peak)
        (self.folder / "quantized.safetensors").unlink(missing_ok=True)
        yardstick = statistics.median(jobs[0].seconds)
        print(f"\n{title}\n\n| Job | Seconds | Times {jobs[0].name} | Peak memory |\n|---|---|---|---|")
        for job in jobs:
            median = statistics.median(job.seconds)
            print(f"| {job.name} | {median:.2f} | {median / yardstick:.2f} | {job.peak / 1e6:.0f} MB |", flush=True)

    def model(self, blocks: int) -> Path:
        made = subprocess.check_output([self.cli, "demo", self.folder, "--blocks", str(blocks), "--json"])
        return Path(json.loads(made)["files"][0]["path"])


def copy() -> Job:
    return Job("cp", "cp --reflink=never {src} {dst}")


def convert(name: str, options: str = "") -> Job:
    output = "{gguf}" if name in GGUF_TYPES else "{dst}"
    return Job(f"{name} {options}".strip(), f"{{cli}} convert {{src}} {output} --device cpu --format {name} {options}")


def from_quantized(title: str, name: str, command: str) -> Job:
    return Job(title, command, f"{{cli}} convert {{src}} {{quantized}} --device cpu --force --format {name}")


def decode(name: str) -> Job:
    return from_quantized(f"{name} to bf16", name, "{cli} convert {quantized} {dst} --device cpu --format bf16")


def format_jobs() -> list[Job]:
    return [
        copy(),
        *(convert(name) for name in FORMATS),
        convert("int8-convrot", "--mseclip"),
        *(convert(name, "--scales search") for name in FORMATS if "fp8" not in name),
        *(decode(name) for name in FORMATS),
        from_quantized("compare", "int8-convrot", "{cli} compare {src} {quantized} --device cpu --tolerance 0.1"),
        Job("measure", "{cli} measure {src} --device cpu"),
        Job("check", "{cli} check {src}"),
    ]


def ggml_rate(library: ctypes.CDLL, number: int, weights: "array[float]") -> float:
    """Weights a second, on one thread and in memory."""
    columns, stored = 4096, ctypes.create_string_buffer(2 * len(weights))
    sizes = map(ctypes.c_int64, (0, len(weights) // columns, columns))
    start = time.perf_counter()
    library.ggml_quantize_chunk(number, ctypes.c_void_p(weights.buffer_info()[0]), stored, *sizes, None)
    return len(weights) / (time.perf_counter() - start)


def bench_gguf(bench: Bench) -> None:
    source = bench.model(3)
    decoding = "{cli} convert {gguf} {dst} --device cpu --format bf16"
    jobs = [copy(), *map(convert, GGUF_TYPES), *(convert(name, "--scales search") for name in GGML_NUMBERS)]
    jobs += [Job(f"{name} to bf16", decoding, convert(name).command) for name in ("q8_0", "q4_k")]
    bench.table("GGUF from 1.3 GB of BF16 in RAM", source, jobs)

    path = Path(os.environ.get("GGML_LIBRARY", "build/ggml/lib/libggml-base.so"))
    if not path.exists():
        print("\nggml is not installed, so it is not timed; ./dev interop installs it.")
        return
    library = ctypes.CDLL(str(path))
    weights = array("f", (random.gauss(0, 0.02) for _ in range(1 << 23)))
    print("\nMillions of weights a second on one thread\n")
    print("| Type | ggml | Our own code | Times ggml | With file calls | Times ggml |\n|---|---|---|---|---|---|")
    for name, number in GGML_NUMBERS.items():
        times, theirs = [], []
        for _ in range(bench.runs):
            before = os.times().children_user
            seconds, _ = bench.execute(convert(name, "--threads 1").command, source)
            # The time outside the kernel is the like of ggml's, which reads and writes no file.
            times.append((os.times().children_user - before, seconds))
            bench.output.with_suffix(".gguf").unlink()
            theirs.append(ggml_rate(library, number, weights))
        other = statistics.median(theirs)
        rates = [source.stat().st_size / 2 / statistics.median(column) for column in zip(*times, strict=True)]
        cells = " | ".join(f"{rate / 1e6:.0f} | {rate / other:.1f}" for rate in rates)
        print(f"| {name} | {other / 1e6:.1f} | {cells} |", flush=True)


def installed(python: Path, module: str) -> bool:
    probe = f"import importlib.util, sys; sys.exit(importlib.util.find_spec('{module}') is None)"
    return python.exists() and subprocess.run([python, "-c", probe], check=False).returncode == 0


def kitchen_peer(python: Path) -> str:
    return shlex.join([str(python), str(Path(__file__).with_name("kitchen_peer.py").absolute())])


def peer_jobs(python: Path, given: list[str]) -> list[Job]:
    commands = dict(peer.split("=", 1) for peer in given)
    if installed(python, "comfy_kitchen"):
        for name in ("int8-convrot", "fp8", "nvfp4", "w4a4", "w4a8"):
            commands[f"comfy-kitchen {name}"] = f"{kitchen_peer(python)} {name} {{src}} {{dst}}"
    if installed(python, "convert_to_quant"):
        program = shlex.quote(str(python.with_name("ctq")))
        options = "--int8 --scaling_mode row --convrot --simple --comfy_quant"
        commands["convert-to-quant --simple"] = f"{program} -i {{src}} -o {{dst}} {options}"
    own = [convert("int8-convrot"), convert("int8-convrot", "--mseclip"), convert("w4a8"), copy()]
    return own + [Job(name, command, slow=True) for name, command in commands.items()]


def foreign_layouts(rows: int, columns: int) -> dict[str, tuple[Tensors, dict[str, str]]]:
    nibbles, groups = ("I8", [rows, columns // 2]), ("BF16", [columns // 64, rows])
    low_rank = {"proj_up": ("BF16", [rows, 32]), "proj_down": ("BF16", [columns, 32])}
    return {
        "block fp8": (
            {"weight": ("F8_E4M3", [rows, columns]), "weight_scale_inv": ("F32", [rows // 128, columns // 128])},
            {},
        ),
        "bitsandbytes nf4": (
            {"weight": nibbles, "weight.absmax": ("F32", [rows * columns // 64]), "weight.quant_map": ("F32", [16])},
            {"weight.quant_state.bitsandbytes__nf4": json.dumps({"blocksize": 64, "shape": [rows, columns]})},
        ),
        "awq": (
            {"weight": nibbles, "weight_scale": groups, "weight_zeros": groups},
            {"comfy_quant": '{"format": "awq_w4a16"}'},
        ),
        "svdquant": (
            {"weight": nibbles, "weight_scale": groups, "smooth_factor": ("BF16", [columns])} | low_rank,
            {"comfy_quant": '{"format": "svdquant_w4a4"}'},
        ),
    }


def bench_shapes(bench: Bench) -> None:
    source = bench.folder / "shape.safetensors"
    once = Bench(bench.cli, bench.folder, 1)
    for rows, columns in ((151936, 5120), (3840, 188160)):
        write_pattern(source, {"blocks.0.q.weight": ("BF16", [rows, columns])})
        jobs = [copy(), *(convert(name) for name in [*FORMATS, "q8_0", "q4_k"]), *(decode(name) for name in FORMATS)]
        for name, (tensors, texts) in foreign_layouts(rows, columns).items():
            path = bench.folder / f"{name.replace(' ', '_')}.foreign"
            # A file with negative scales is refused as damaged.
            write_pattern(
                path, {f"q.{k}": v for k, v in tensors.items()}, {f"q.{k}": v for k, v in texts.items()}, signed=False
            )
            jobs.append(Job(f"{name} to bf16", f"{{cli}} convert {path.name} {{dst}} --device cpu --format bf16"))
        once.table(f"One tensor of [{rows}, {columns}]", source, jobs)
    for path in bench.folder.glob("*.foreign"):
        path.unlink()
    write_pattern(source, {f"blocks.{i}.q.weight": ("BF16", [16, 16]) for i in range(15000)})
    bench.table(
        "15,000 tensors",
        source,
        [Job("inspect", "{cli} inspect {src}"), Job("inspect --json", "{cli} inspect {src} --json")],
    )


def diffusers_flux() -> Tensors:
    """The weights of Flux.1 with one double block and two single ones, which make 1.3 GB."""
    width = 3072
    shapes = {"x_embedder": [width, 64], "context_embedder": [width, 4096], "norm_out.linear": [2 * width, width]}
    shapes["time_text_embed.text_embedder.linear_1"] = [width, 768]
    for name in ("to_q", "to_k", "to_v", "to_out.0", "add_q_proj", "add_k_proj", "add_v_proj", "to_add_out"):
        shapes[f"transformer_blocks.0.attn.{name}"] = [width, width]
    for stream in ("", "_context"):
        shapes[f"transformer_blocks.0.norm1{stream}.linear"] = [6 * width, width]
        shapes[f"transformer_blocks.0.ff{stream}.net.0.proj"] = [4 * width, width]
        shapes[f"transformer_blocks.0.ff{stream}.net.2"] = [width, 4 * width]
    for block in ("single_transformer_blocks.0", "single_transformer_blocks.1"):
        shapes |= {f"{block}.attn.to_{name}": [width, width] for name in "qkv"}
        shapes |= {f"{block}.proj_mlp": [4 * width, width], f"{block}.proj_out": [width, 5 * width]}
        shapes[f"{block}.norm.linear"] = [3 * width, width]
    return {f"{name}.weight": ("BF16", shape) for name, shape in shapes.items()}


def bench_sources(bench: Bench, python: Path) -> None:
    flux = write_pattern(bench.folder / "flux.safetensors", diffusers_flux())
    if not json.loads(subprocess.check_output([bench.cli, "inspect", flux, "--names", "comfyui", "--json"]))["renamed"]:
        raise RuntimeError("the model for renaming was not recognised")
    bench.table(
        "1.3 GB under the names of diffusers", flux, [copy(), convert("keep"), convert("keep", "--names comfyui")]
    )
    flux.unlink()

    source = bench.model(3)
    usual, large = (lora_for(bench.cli, source, rank, bench.folder).name for rank in (32, 1024))
    jobs = [convert("int8-convrot"), *(convert("int8-convrot", f"--lora {name}") for name in (usual, large))]
    if not installed(python, "comfy_kitchen"):
        bench.table("Merging; PyTorch, for the peer and the pickle, is not installed", source, jobs)
        return
    peer = f"{kitchen_peer(python)} int8-convrot {{src}} {{dst}} --lora {usual}"
    bench.table("Merging a LoRA into every layer", source, [*jobs, Job("PyTorch, rank 32", peer, slow=True)])

    pickle = bench.folder / "model.pt"
    save = "import sys, torch, safetensors.torch as s; torch.save(s.load_file(sys.argv[1]), sys.argv[2])"
    subprocess.run([python, "-c", save, source, pickle], check=True)
    source.unlink()
    bench.table("1.3 GB in a pickle", pickle, [copy(), convert("keep")])


def bench_calibration(bench: Bench) -> None:
    source = bench.model(3)
    jobs = [convert("w4a8"), convert("w4a8", "--scales search")]
    for rank, names in ((32, ["w4a8"]), (64, ["w4a8", "int8-convrot", "nvfp4", "q4_k"]), (128, ["w4a8"])):
        path = calibration_for(bench.cli, source, rank, bench.folder)
        jobs += [convert(name, f"--calibration {path.name}") for name in names]
    bench.table("Calibrated rounding, with the output errors", source, jobs)


def forget_cached(folder: Path) -> str:
    """A command that drops the folder's files from the page cache."""
    return f"sync; for f in {shlex.quote(str(folder))}/*; do dd if=$f iflag=nocache count=0 status=none; done"


def bench_candidates(bench: Bench, on_disk: bool) -> None:
    source = bench.model(3)
    files = []
    for name in ("int8-convrot", "fp8", "w4a8", "nvfp4", "q4_k"):
        files.append(f"{name}.gguf" if name in GGUF_TYPES else f"{name}.safetensors")
        bench.execute(f"{{cli}} convert {{src}} {files[-1]} --device cpu --format {name}", source)
    # Models that are larger than the memory are read from the disk anew in every run.
    forget = forget_cached(bench.folder) if on_disk else "true"
    compare = f"{forget}; {{cli}} compare {{src}} --device cpu --tolerance 0.2"
    jobs = [
        Job("five runs", " && ".join(f"({compare} {file})" for file in files)),
        Job("one run", f"{compare} {' '.join(files)}"),
    ]
    bench.table(f"Five candidates {'from a disk' if on_disk else 'in RAM'}", source, jobs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cli", type=Path)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--ram", type=Path, default=Path("/dev/shm"), help="a RAM-backed folder")
    parser.add_argument("--disk", type=Path, default=Path("build"), help="a folder on a disk")
    parser.add_argument("--python", type=Path, default=Path("build/venv/bin/python"), help="where to look for peers")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=COMMAND", help="with {src} and {dst}")
    arguments = parser.parse_intermixed_args()
    sections = arguments.sections or SECTIONS
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    for section in sections:
        with tempfile.TemporaryDirectory(dir=arguments.disk if section == "disk" else arguments.ram) as scratch:
            bench = Bench(arguments.cli.resolve(), Path(scratch).resolve(), arguments.runs)
            if section == "formats":
                bench.table("1.3 GB of BF16 in RAM", bench.model(3), format_jobs())
            elif section == "gguf":
                bench_gguf(bench)
            elif section == "peers":
                bench.table(
                    "Peers, one run each", bench.model(3), peer_jobs(arguments.python.absolute(), arguments.peer)
                )
            elif section == "sources":
                bench_sources(bench, arguments.python.absolute())
            elif section == "calibration":
                bench_calibration(bench)
            elif section == "candidates":
                bench_candidates(bench, on_disk=False)
                with tempfile.TemporaryDirectory(dir=arguments.disk) as folder:
                    bench_candidates(Bench(bench.cli, Path(folder).resolve(), bench.runs), on_disk=True)
            elif section == "shapes":
                bench_shapes(bench)
            elif section == "disk":
                synced = Job("cp and sync", "cp --reflink=never {src} {dst} && sync {dst}")
                bench.table("1.3 GB on a disk, flush included", bench.model(3), [synced, *map(convert, FORMATS)])
            else:
                for blocks in (3, 30):
                    bench.table(
                        f"{blocks} blocks in RAM", bench.model(blocks), [convert("int8-convrot"), convert("nvfp4")]
                    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
