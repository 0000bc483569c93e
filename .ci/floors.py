"""Fails if a folder of core/ includes one above it. docs/architecture.md says what each floor holds."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. A floor may include itself and any floor before it.
FLOORS = [
    "base", "os", "math", "stats", "container", "compute", "formats", "checkpoint", "family",
    "runtime", "source", "calibration", "recipe", "check", "target", "plan", "jobs", "advice", "compare", "report",
    "library", "request", "batch",
]  # fmt: skip
INCLUDE = re.compile(r'\s*#\s*include\s*(?:"(?P<quoted>[^"]+)"|<(?P<angled>(?:core|gpu|ui|app|tests)/[^>]+)>)')


def faults_in(path: Path, text: str) -> Iterator[str]:
    floor = path.parts[1]
    if floor not in FLOORS:
        yield f"{path}: it lies in none of the floors that .ci/floors.py lists"
        return
    allowed = tuple(f"core/{lower}/" for lower in FLOORS[: FLOORS.index(floor) + 1])
    for number, line in enumerate(text.splitlines(), start=1):
        match = INCLUDE.match(line)
        if match is None:
            continue
        included = match["quoted"] or match["angled"]
        if not included.startswith(allowed) or ".." in included:
            yield f"{path}:{number}: {included} is not on the floor '{floor}' or below it"


def main() -> int:
    # A check that had stopped seeing includes would pass any tree.
    assert list(faults_in(Path("core/base/sample.h"), '#include "core/os/file.h"'))

    sources = sorted(path for path in Path("core").rglob("*") if path.suffix in {".h", ".cpp", ".inc"})
    faults = [fault for path in sources for fault in faults_in(path, path.read_text(encoding="utf-8"))]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
