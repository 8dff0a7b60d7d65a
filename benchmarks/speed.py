"""Run every comparison against a peer, and rewrite the table in docs/speed.md.

Usage: python benchmarks/speed.py [AREA...].
It needs the `bench` extra, the real data and a quiet machine.
"""

import compileall
import os
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "speed.md"
AREAS = {
    "PFSA": ["pfsa_features", "pfsa_models", "pfsa_devices"],
    "ac-s": ["acs", "acs_files"],
    "Pigments": ["pigments"],
    "Cores": ["core", "core_process", "core_commands"],
    "ASD": ["asd"],
    "Any": ["general"],
}
HEADER = "| Area | Job | Photic | Peer | Peer's rate | Ratio |\n|---|---|---|---|---|---|\n"
ROW = re.compile(r"\|( [^|]+ \|){4} [\d.,]+x \|")


def measure(area):
    # Some machines pin OpenBLAS to an old kernel, which would slow the peers.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    rows = []
    for script in AREAS[area]:
        command = [sys.executable, HERE / f"{script}.py"]
        printed = subprocess.run(
            command, env=environment, stdout=subprocess.PIPE, text=True, check=True
        ).stdout
        print(printed, end="", flush=True)
        rows += [f"| {area} {line}\n" for line in printed.splitlines() if ROW.fullmatch(line)]
    return rows


if __name__ == "__main__":
    compileall.compile_dir(HERE.parent / "photic", quiet=1)  # As an install does, and the peers' did.
    for area in sys.argv[1:] or AREAS:
        measured = measure(area)
        before, _, rest = PAGE.read_text(encoding="utf-8").partition(HEADER)
        table, _, after = rest.partition("\n## ")
        kept = table.splitlines(keepends=True)
        rows = {name: [row for row in kept if row.startswith(f"| {name} |")] for name in AREAS} | {
            area: measured
        }
        table = "".join(row for own in rows.values() for row in own)
        PAGE.write_text(f"{before}{HEADER}{table}\n## {after}", encoding="utf-8")
