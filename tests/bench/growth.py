"""Shows how time grows with shards, pins, text and tensors, and how long a job takes to stop. Usage: growth.py CLI"""

import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from made_files import write_pattern

SOURCE = "in.safetensors"
CONVERT = ["convert", SOURCE, "out.safetensors", "--force", "--device", "cpu"]
WAN_BLOCK = ["self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "ffn.0"]


def write_layers(folder: Path, count: int, side: int = 16) -> list[str]:
    """A Wan whose blocks lack some layers, so that the checks have findings to gather."""
    names = [f"blocks.{i // len(WAN_BLOCK)}.{WAN_BLOCK[i % len(WAN_BLOCK)]}" for i in range(count)]
    tensors = {f"{name}.weight": ("BF16", [side, side]) for name in names}
    write_pattern(folder / SOURCE, tensors | {"head.modulation": ("BF16", [4])})
    return names


def shards(folder: Path, count: int) -> list[str]:
    """Each lists the marker of its own layer in its header."""
    places: dict[str, str] = {}
    for i in range(count):
        layer = f"blocks.{i}.q"
        markers = {"_quantization_metadata": json.dumps({"layers": {layer: {"format": "float8_e4m3fn"}}})}
        tensors = {f"{layer}.weight": ("F8_E4M3", [16, 16]), f"{layer}.weight_scale": ("F32", [])}
        write_pattern(folder / f"{i}.safetensors", tensors, metadata=markers)
        places |= dict.fromkeys(tensors, f"{i}.safetensors")
    (folder / "index.json").write_text(json.dumps({"weight_map": places}))
    return ["repair", "index.json", "out.safetensors", "--force", "--quick"]


def pins(folder: Path, count: int) -> list[str]:
    layers = dict.fromkeys(write_layers(folder, count), "fp8")
    (folder / "pins.json").write_text(json.dumps({"version": 1, "layers": layers}))
    return [*CONVERT, "--recipe", "pins.json", "--save-recipe", "saved.json", "--receipt", "receipt.json"]


def quotes(folder: Path, count: int) -> list[str]:
    write_pattern(folder / SOURCE, {'"' * count: ("BF16", [1])})
    return ["inspect", SOURCE, "--csv", "table.csv", "--json"]


def tensors(folder: Path, count: int) -> list[str]:
    write_layers(folder, count)
    return ["check", SOURCE, "--quick"]


GROWING: dict[str, tuple[Callable[[Path, int], list[str]], int]] = {
    "Repairing shards that each list markers": (shards, 500),
    "Converting with pins, and saving them": (pins, 7_500),
    "Quotes in a name, to CSV": (quotes, 500_000),
    "Tensors, in `check --quick`": (tensors, 15_000),
}
FIT = ["--format", "int8-convrot,fp8", "--max-error", "0.1"]
STOPPED = {
    "convert, with a receipt": [*CONVERT, "--receipt", "receipt.json"],
    "convert, with a fit": [*CONVERT, *FIT],
    "measure": ["measure", SOURCE, "--device", "cpu", "--format", "int8-convrot,fp8"],
    "compare": ["compare", SOURCE, SOURCE, "--device", "cpu"],
    "check": ["check", SOURCE],
    "repair": ["repair", SOURCE, "out.safetensors", "--force"],
}


def seconds_of(command: list[str], folder: Path) -> float:
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
    if done.returncode not in (0, 1):
        raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]!r}")
    return time.perf_counter() - start


def longest_stop(command: list[str], folder: Path, moments: int = 12) -> tuple[float, float]:
    """The time of the whole job, and the longest wait after a Ctrl-C at evenly spaced moments of it."""
    whole, waits = seconds_of(command, folder), []
    for moment in range(moments):
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
            time.sleep(whole * (moment + 0.5) / moments)
            job.send_signal(signal.SIGINT)
            start = time.perf_counter()
            job.wait()
            waits.append(time.perf_counter() - start)
    return whole, max(waits)


def main() -> None:
    cli = str(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        folder = Path(scratch)
        print("| Job | Size | Seconds | At ten times that | Ratio |\n|---|---|---|---|---|")
        for title, (make, size) in GROWING.items():
            commands = ([cli, *make(folder, count)] for count in (size, 10 * size))
            small, large = (min(seconds_of(command, folder) for _ in range(3)) for command in commands)
            print(f"| {title} | {size:,} | {small:.2f} | {large:.2f} | {large / small:.0f} |", flush=True)

        write_layers(folder, 15_000, side=256)
        print("\n| Job on 15,000 layers | Seconds | Longest wait after Ctrl-C |\n|---|---|---|")
        for title, arguments in STOPPED.items():
            whole, wait = longest_stop([cli, *arguments], folder)
            print(f"| {title} | {whole:.1f} | {wait:.2f} |", flush=True)


if __name__ == "__main__":
    main()
