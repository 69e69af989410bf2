"""Run every benchmark, or the named ones: `python -m benchmarks [NAME ...]`."""

import argparse
import ast
import subprocess
import sys
from pathlib import Path

from benchmarks.timing import hardware


def topics() -> list[str]:
    """The modules that have a `main`. They are read, not imported, as some load heavy peers."""
    return [
        path.stem
        for path in sorted(Path(__file__).parent.glob("[!_]*.py"))
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.FunctionDef) and node.name == "main"
    ]


def main() -> int:
    known = topics()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"there is no benchmark {min(unknown)!r}; choose from {', '.join(known)}")
    print(hardware())
    failed = []
    for name in names:
        print(f"\n# {name}\n", flush=True)
        # A process each, so that none inherits another's caches or thread pools.
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
            failed.append(name)
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
