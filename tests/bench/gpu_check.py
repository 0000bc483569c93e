"""Tests and times a real GPU beside the CPU, and writes one report. It needs Python 3.10 or later."""

import argparse
import hashlib
import importlib.util
import json
import math
import os
import platform
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from made_files import calibration_for, lora_for

HERE = Path(__file__).resolve().parent
SECTIONS = ["kernels", "small", "large", "heavy", "pytorch", "kitchen", "sanitizer"]
BYTES_PER_BLOCK = 436_207_616
STANDARD_JOBS = ["int8-convrot", "nvfp4", "w4a8"]
SEARCHES = ["w4a4 --scales search", "w4a8 --scales search", "q4_k", "q4_k --scales search"]


@dataclass
class Timing:
    seconds: float  # NaN if the job failed.
    gpu_share: float
    digest: str


@dataclass
class Check:
    cli: Path
    device: str
    folder: Path
    blocks: int
    repeats: int
    report: Path
    problems: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def say(self, *lines: str) -> None:
        """At once, so that a check that is cut short leaves what it had."""
        text = "\n".join(lines).replace(str(self.folder), "").replace(str(HERE), "").replace(str(Path.home()), "~")
        print(text, flush=True)
        with self.report.open("a", encoding="utf-8") as file:
            print(text, file=file)

    def table(self, title: str, *columns: str) -> None:
        self.say("", f"## {title}", "", f"| {' | '.join(columns)} |", "|---" * len(columns) + "|")

    def show(self, title: str, *command: object) -> None:
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        self.say("", f"## {title}", "", "```", (done.stdout + done.stderr).strip()[-8000:], "```")
        if done.returncode != 0:
            self.problems.append(title)

    def model(self, blocks: int) -> Path:
        """With 0 blocks, the demo model."""
        folder = self.folder / f"model_{blocks}"
        if not folder.exists():
            size = ["--blocks", str(blocks)] if blocks else []
            subprocess.run([self.cli, "demo", folder, *size], check=True, stdout=subprocess.DEVNULL)
        return next(folder.glob("*.safetensors"))

    def convert(self, source: Path, job: str, *device: str, repeats: int = 1) -> Timing:
        """The median time of the whole process, with the start of the driver."""
        output = self.folder / ("output.gguf" if job.startswith("q") else "output.safetensors")
        command = [str(self.cli), "convert", str(source), str(output), "--json", "--format", *job.split()]
        times = []
        for _ in range(repeats):
            output.unlink(missing_ok=True)
            start = time.perf_counter()
            done = subprocess.run([*command, "--device", *device], capture_output=True, cwd=self.folder, check=False)
            times.append(time.perf_counter() - start)
        result = json.loads(done.stdout or "{}")
        if done.returncode != 0:
            cause = result.get("error", {}).get("message", f"it ended with status {done.returncode}")
            self.problems.append(f"{job} on {device[0]}: {cause}")
            return Timing(math.nan, 0, "")
        if "device_fallback" in result:
            self.problems.append(f"{job} on {device[0]}: {result['device_fallback']}")
        on_gpu = sum(entry["share"] for entry in result.get("device_shares", []) if "cuda" in entry["device"])
        timing = Timing(statistics.median(times), on_gpu, digest_of(output))
        output.unlink(missing_ok=True)
        return timing

    def compare_devices(self, source: Path, job: str, repeats: int) -> tuple[list[str], Timing]:
        """The cells for DEVICE_COLUMNS, and the run on the GPU alone."""
        cpu, gpu, auto = (self.convert(source, job, name, repeats=repeats) for name in ("cpu", self.device, "auto"))
        if len({cpu.digest, gpu.digest, auto.digest} - {""}) > 1:
            self.problems.append(f"{job}: the devices wrote different files")
        cells = [f"`{job}`", *(f"{timing.seconds:.3f}" for timing in (cpu, gpu, auto))]
        return [*cells, f"{auto.seconds / min(gpu.seconds, cpu.seconds):.2f}", f"{auto.gpu_share:.0%}"], gpu

    def row(self, cells: list[str]) -> None:
        self.say(f"| {' | '.join('failed' if cell.startswith('nan') else cell for cell in cells)} |")


DEVICE_COLUMNS = ["Job", "cpu, s", "cuda, s", "auto, s", "auto over the better", "GPU's share in auto"]


def digest_of(path: Path) -> str:
    piece = 1 << 24

    def digest_at(offset: int) -> bytes:
        with path.open("rb") as file:
            file.seek(offset)
            return hashlib.sha256(file.read(piece)).digest()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return hashlib.sha256(b"".join(pool.map(digest_at, range(0, path.stat().st_size, piece)))).hexdigest()


def size_of(path: Path) -> str:
    return f"{path.stat().st_size / 1e9:.2f} GB"


def check_machine(check: Check) -> None:
    processor = platform.processor()
    if sys.platform == "linux":
        names = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
        processor = names[0].partition(":")[2].strip() if names else processor
    version = subprocess.check_output([check.cli, "--version"], text=True).strip()
    check.say("# Quantlens GPU report", "", f"{version}; {platform.platform()}; {os.cpu_count()} x {processor}")
    check.say(
        "",
        f"The tested device is `{check.device}`. `auto` should take at most 1.05 times the better of the other two.",
        "Under `auto`, a job that takes the CPU less than 1.5 s leaves the card asleep, so its share is then 0%.",
    )
    check.show("Devices", check.cli, "devices")
    if shutil.which("nvidia-smi"):
        check.show("Driver", "nvidia-smi", "--query-gpu=name,driver_version,memory.free", "--format=csv")


def check_kernels(check: Check) -> None:
    check.show("Self-test and kernels", check.cli, "selftest", "--device", check.device, "--benchmark")


def check_small(check: Check) -> None:
    source = check.model(0)
    check.table(f"A small file, of {size_of(source)}", *DEVICE_COLUMNS)
    for job in ("int8-convrot", "w4a8 --scales search"):
        check.row(check.compare_devices(source, job, 5)[0])


def check_large(check: Check) -> None:
    source = check.model(check.blocks)
    check.table(f"Standard scales, on {size_of(source)}", *DEVICE_COLUMNS)
    for job in STANDARD_JOBS:
        check.row(check.compare_devices(source, job, check.repeats)[0])


def check_heavy(check: Check) -> None:
    source, sample = check.model(check.blocks), check.model(1)
    # Both files name their layers alike, so the sample's are among these.
    calibration = calibration_for(check.cli, source, 64, check.folder).name
    lora = lora_for(check.cli, source, 128, check.folder).name
    calibrated = [f"{name} --calibration {calibration}" for name in ("w4a8", "q4_k")]
    check.table(f"Heavy jobs, on {size_of(source)}", *DEVICE_COLUMNS, "cuda against four CPU threads")
    for job in SEARCHES + calibrated:
        cells, gpu = check.compare_devices(source, job, 1)
        four_threads = check.convert(sample, job, "cpu", "--threads", "4").seconds * check.blocks
        check.row([*cells, f"{four_threads / gpu.seconds:.1f} times"])
    check.row([*check.compare_devices(source, f"int8-convrot --lora {lora}", 1)[0], ""])
    check.say("", f"The four threads were timed on {size_of(sample)}, and their time was scaled.")


def has_kitchen(check: Check, section: str) -> bool:
    found = all(importlib.util.find_spec(name) for name in ("torch", "comfy_kitchen", "safetensors"))
    if not found:
        check.left_out.append(f"{section}, since this Python has no PyTorch with comfy-kitchen")
    return found


def check_pytorch(check: Check) -> None:
    if not has_kitchen(check, "pytorch"):
        return
    source, output = check.model(check.blocks), check.folder / "peer.safetensors"
    check.table(f"Beside PyTorch with comfy-kitchen, on {size_of(source)}", "Job", "PyTorch, s", "auto, s", "Ratio")
    for job in STANDARD_JOBS:
        start = time.perf_counter()
        peer = [sys.executable, HERE / "kitchen_peer.py", job, source, output, "--device", check.device]
        done = subprocess.run(list(map(str, peer)), capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        output.unlink(missing_ok=True)
        own = check.convert(source, job, "auto").seconds
        failure = done.stderr.strip().splitlines()[-1:] if done.returncode != 0 else []
        check.row([f"`{job}`", f"{seconds:.2f}", f"{own:.2f}", *(failure or [f"{seconds / own:.1f}"])])


def check_kitchen(check: Check) -> None:
    if has_kitchen(check, "kitchen"):
        script = [sys.executable, HERE / "gpu_kitchen.py", check.cli, check.folder, check.device]
        check.show("Our files in comfy-kitchen's kernels", *script)


def check_sanitizer(check: Check) -> None:
    if not shutil.which("compute-sanitizer"):
        check.left_out.append("sanitizer, since compute-sanitizer is not installed")
        return
    for tool in ("memcheck", "synccheck", "initcheck", "racecheck"):
        sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--print-limit", "5"]
        check.show(f"compute-sanitizer, {tool}", *sanitizer, check.cli, "selftest", "--device", check.device)


def run_sections(check: Check, wanted: list[str]) -> None:
    runners = [check_kernels, check_small, check_large, check_heavy, check_pytorch, check_kitchen, check_sanitizer]
    check_machine(check)
    for section, run in zip(SECTIONS, runners, strict=True):
        if section not in wanted:
            continue
        if "Self-test and kernels" in check.problems:
            check.left_out.append(f"{section}, since the card is missing or has failed its self-test")
        else:
            run(check)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"some of: {', '.join(SECTIONS)}")
    parser.add_argument("--device", default="cuda", help="cuda or cuda:N")
    parser.add_argument("--folder", type=Path, help="for the made-up files; by default in RAM, on Linux")
    parser.add_argument("--blocks", type=positive, help="of 0.44 GB, in the large file; by default 30, or what fits")
    parser.add_argument("--repeats", type=positive, default=3, help="of each job with standard scales")
    parser.add_argument("--report", type=Path, default=Path("quantlens-gpu-report.md"))
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    if arguments.folder and not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder")
    arguments.cli = shutil.which("quantlens-cli", path=HERE)
    if arguments.cli is None:
        parser.error("quantlens-cli must lie beside this script")
    try:
        arguments.report.write_text("")
    except OSError as failure:
        parser.error(f"cannot write {arguments.report}: {failure.strerror}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    # However it is stopped, gigabytes of made-up files must not stay behind.
    for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):
        signal.signal(getattr(signal, name), signal.default_int_handler)

    place = arguments.folder or ("/dev/shm" if Path("/dev/shm").is_dir() else None)
    with tempfile.TemporaryDirectory(prefix="quantlens-gpu-check-", dir=place) as name:
        folder = Path(name).resolve()
        blocks = arguments.blocks or max(1, min(30, shutil.disk_usage(folder).free // (3 * BYTES_PER_BLOCK)))
        print(f"The made-up files take up to {2.3 * blocks * BYTES_PER_BLOCK / 1e9:.0f} GB in {folder}.\n")
        check = Check(Path(arguments.cli), arguments.device, folder, blocks, arguments.repeats, arguments.report)
        try:
            run_sections(check, arguments.sections or SECTIONS)
        except KeyboardInterrupt:
            check.problems.append("the check was interrupted")
        verdicts = [f"- Failed: {problem}" for problem in check.problems] or [f"- Nothing failed on `{check.device}`."]
        check.say("", "## Result", "", *verdicts, *(f"- Left out: {section}" for section in check.left_out))
    print(f"\nWrote {arguments.report}")
    sys.exit(1 if check.problems else 0)


if __name__ == "__main__":
    main()
