"""Compiles every source file and header by itself, since the unity build lets one file use another's includes."""

import functools
import hashlib
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

BUILD = Path("build/release").resolve()
FOLDERS = ["core", "gpu", "ui", "app", "tests"]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quantlens" / "alone"
COMPILER = ["clang++-19", "-std=c++20", "-w"]
# Nearly every file gets these through the lowest floors, and parsing them takes most of its time.
COMMON_HEADERS = ["algorithm", "filesystem", "map", "memory", "mutex", "span", "stop_token", "vector", "fmt/format.h"]
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)
# A file that includes one of these anyway gets the first such precompiled, which hides nothing from the check.
LARGE_HEADERS = [
    "tests/ui/window_test.h", "tests/ui/state_test.h", "tests/support/check.h", "ui/session.h", "app/cli/commands.h",
    "core/report/tables.h", "core/plan/plan.h", "core/check/check.h", "core/checkpoint/checkpoint.h",
]  # fmt: skip
LARGE_LIBRARIES = ["QComboBox", "nlohmann/json.hpp", "QTest"]
FEWEST_SHARERS = 3


class Preamble(NamedTuple):
    flags: tuple[str, ...]
    headers: tuple[str, ...] = ()


def preprocessor_flags(command: str) -> list[str]:
    words = shlex.split(command)
    flags: list[str] = []
    for word, following in itertools.pairwise(words):
        if word == "-isystem":
            flags += [word, following]
        elif word.startswith(("-I", "-D")) or word == "-fPIC":
            flags.append(word)
    return flags


def sources_with_flags() -> dict[Path, list[str]]:
    """Each source that this platform builds, with the flags of the unit that it is built in."""
    sources: dict[Path, list[str]] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text(encoding="utf-8")):
        unit = Path(entry["file"])
        is_unity = unit.parent.name == "Unity"
        members = map(Path, INCLUDE.findall(unit.read_text(encoding="utf-8"))) if is_unity else [unit]
        for member in members:
            if not member.is_relative_to(BUILD):
                sources[member.relative_to(Path.cwd())] = preprocessor_flags(entry["command"])
    return sources


def headers_with_flags(sources: dict[Path, list[str]]) -> dict[Path, list[str]]:
    """Each header with the flags of its nearest source, less those that a source includes before anything else."""
    proven = set()
    for source in sources:
        first = re.search(r"^#.*", source.read_text(encoding="utf-8"), re.MULTILINE)
        if first and (included := INCLUDE.match(first[0])):
            proven.add(Path(included[1]))

    headers = {}
    for folder in FOLDERS:
        for header in sorted(set(Path(folder).rglob("*.h")) - set(Path(folder).rglob("*_windows.h")) - proven):
            nearness = {source: len(os.path.commonpath([source, header])) for source in sources}
            headers[header] = sources[max(nearness, key=nearness.__getitem__)]
    return headers


@functools.cache
def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def included_by(path: Path) -> list[Path]:
    """The file and all of ours that it includes, at any depth."""
    found = [path]
    for file in found:
        found += [name for name in map(Path, INCLUDE.findall(text_of(file))) if name.exists() and name not in found]
    return found


def stamp_of(path: Path, flags: list[str]) -> Path:
    """It exists if the file has passed with this very text, in any checkout."""
    texts = [text_of(file) for file in [Path(__file__), *included_by(path)]]
    relative_flags = " ".join(flags).replace(str(Path.cwd()), "")
    return PASSED / hashlib.sha256("\0".join([relative_flags, *texts]).encode()).hexdigest()


def best_preamble(path: Path, flags: list[str]) -> Preamble:
    included = included_by(path)
    headers = [name for name in LARGE_HEADERS if Path(name) in included[1:]][:1]
    headers += [name for name in LARGE_LIBRARIES if any(f"#include <{name}>" in text_of(file) for file in included)]
    return Preamble(tuple(flags), tuple(headers))


def choose_preambles(files: dict[Path, list[str]]) -> dict[Path, Preamble]:
    """One that too few files share is not worth making, and gives up its last header."""
    chosen = {path: best_preamble(path, flags) for path, flags in files.items()}
    for length in range(max((len(preamble.headers) for preamble in chosen.values()), default=0), 0, -1):
        sharers = Counter(chosen.values())
        for path, preamble in chosen.items():
            if len(preamble.headers) == length and sharers[preamble] < FEWEST_SHARERS:
                chosen[path] = Preamble(preamble.flags, preamble.headers[:-1])
    return chosen


def precompile(preamble: Preamble, result: Path) -> Path:
    names = [*COMMON_HEADERS, *(["QObject"] if "-DQT_CORE_LIB" in preamble.flags else []), *preamble.headers]
    header = result.with_suffix(".h")
    header.write_text("".join(f"#include <{name}>\n" for name in names), encoding="utf-8")
    options = ["-fpch-instantiate-templates", "-x", "c++-header", "-c", str(header), "-o", str(result)]
    subprocess.run([*COMPILER, *preamble.flags, *options], check=True)
    return result


def fault_in(path: Path, flags: list[str], precompiled: Path) -> str | None:
    options = ["-include-pch", str(precompiled), "-fsyntax-only", "-x", "c++", "-c", str(path)]
    result = subprocess.run([*COMPILER, *flags, *options], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        return f"{path} does not compile alone:\n{result.stderr}"
    stamp_of(path, flags).touch()
    return None


def main() -> int:
    sources = sources_with_flags()
    files = sources | headers_with_flags(sources)
    due = {path: flags for path, flags in files.items() if not stamp_of(path, flags).exists()}
    preambles = choose_preambles(due)
    PASSED.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        distinct = sorted(set(preambles.values()))
        results = [Path(scratch) / f"{number}.pch" for number in range(len(distinct))]
        made = dict(zip(distinct, pool.map(precompile, distinct, results), strict=True))
        precompiled = [made[preamble] for preamble in preambles.values()]
        faults = [fault for fault in pool.map(fault_in, due, due.values(), precompiled) if fault]
    for fault in faults:
        print(fault, file=sys.stderr)
    print(f"{len(files) - len(faults)} of {len(files)} files compile alone.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
