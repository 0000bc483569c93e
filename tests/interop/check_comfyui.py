"""Runs ComfyUI itself on what we write, on what `check` calls faulty, and on what `repair` makes of that."""

import sys
import tempfile
from pathlib import Path

import torch
from comfyui_faults import CASES, PREFIX, Case, Draft
from comfyui_flux import Way, dense_weights, run
from comfyui_version import __version__
from kitchen import FORMATS, quantlens, relative_l2
from safetensors.torch import load_file, save_file

WORKS = "works"


def version_of(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))


def outcome(path: Path, expected: torch.Tensor, way: Way, tolerance: float = 0.02) -> str:
    try:
        error = relative_l2(run(path, way), expected)
    except Exception as failure:
        return f"{type(failure).__name__}: {' '.join(str(failure).split())[:50]}"
    return WORKS if error <= tolerance else f"off by {error:.0%}"


class Bench:
    def __init__(self, cli: Path, folder: Path) -> None:
        self.cli, self.folder = cli, folder
        self.dense = dense_weights()
        save_file(self.dense, self.path("dense"))
        for name in FORMATS:
            quantlens(cli, "convert", self.path("dense"), self.path(name), "--format", name)

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.safetensors"

    def outcomes(self, path: Path, sound: Path) -> str:
        """How the file fares on each of ComfyUI's ways, against the same way on a sound file."""
        prefixed = any(name.startswith(PREFIX) for name in load_file(path))
        ways = [way for way in Way if prefixed or way is not Way.CHECKPOINT]
        seen = {way: outcome(path, run(sound, Way.KERNELS if way is Way.CHECKPOINT else way), way) for way in ways}
        if len(set(seen.values())) == 1:
            return seen[Way.KERNELS]
        return "; ".join(f"{way.value}: {text}" for way, text in seen.items())

    def loads(self, name: str) -> bool:
        needs = quantlens(self.cli, "check", self.path(name))["comfyui"]
        return bool(needs["released"]) and version_of(needs["lowest_version"] or "0") <= version_of(__version__)

    def check_format(self, name: str) -> tuple[bool, str]:
        quantlens(self.cli, "convert", self.path(name), self.path("decoded"), "--format", "fp32", "--force")
        expected = run(self.path("decoded"), Way.DECODING)
        # The kernels also quantize the activations, for w4a4 to four bits.
        both = {
            outcome(self.path(name), expected, Way.DECODING),
            outcome(self.path(name), expected, Way.KERNELS, tolerance=0.3 if name == "w4a4" else 0.03),
        }
        return (both == {WORKS}) == self.loads(name), "; ".join(sorted(both))

    def check_case(self, case: Case) -> tuple[bool, str]:
        draft = Draft(self.path(case.format), self.dense)
        case.edit(draft)
        faulty, mended = self.path("faulty"), self.path("mended")
        draft.save(faulty)
        sound = self.path("dense" if case.rule in ("stale-marker", "stray-scale") else case.format)
        findings = {finding["rule"]: finding for finding in quantlens(self.cli, "check", faulty)["findings"]}
        errors = [rule for rule, finding in findings.items() if finding["severity"] == "error"]
        seen = self.outcomes(faulty, sound)
        passed = (not case.rule or case.rule in findings) and (seen == WORKS) == (not errors and self.loads("faulty"))
        text = f"{', '.join(errors) or 'no error'} | {seen}"
        if case.rule in findings and (findings[case.rule]["repairable"] or case.repair_options):
            quantlens(self.cli, "repair", faulty, mended, "--force", *case.repair_options)
            after = self.outcomes(mended, sound)
            passed, text = passed and after == WORKS, f"{text} | repaired: {after}"
        return passed, text


def main() -> int:
    results = []

    def report(name: str, passed: bool, text: str) -> None:
        results.append(passed)
        print(f"{'ok' if passed else 'FAILED':6} {name:28} {text}", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(sys.argv[1]), Path(scratch))
        for name in FORMATS:
            report(name, *bench.check_format(name))
        for name, case in CASES.items():
            if bench.loads(case.format):
                report(name, *bench.check_case(case))
    print(f"ComfyUI {__version__}: {sum(results)} passed, {len(results) - sum(results)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
