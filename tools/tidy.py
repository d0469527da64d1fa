"""Runs clang-tidy on every C and C++ file of a build.

Most of its time goes to the standard and GoogleTest headers, so files that are compiled alike are checked as
one translation unit. Those whose file-local names clash are checked again, apart from the rest.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAX_FILES = 40
MINGW = "x86_64-w64-mingw32"
COMPILE_ERROR = "[clang-diagnostic-error]"
OWN_FILES = f"^{re.escape(str(ROOT))}/(src|include|apps|bench|compat|python|tests|examples)/"
# Highway would compile each kernel once for each instruction set, and the findings are the same in all.
EXTRA_FLAGS = ("-w", "-ferror-limit=0", "-DHWY_COMPILE_ONLY_STATIC")


@dataclass(frozen=True)
class Unit:
    files: tuple[Path, ...]
    flags: tuple[str, ...]


def sources_of(file: Path) -> list[Path]:
    """The file itself, or those that one of CMake's unity files includes."""
    if file.parent.name == "Unity":
        return [Path(name) for name in re.findall(r'#include "(.*)"', file.read_text())]
    return [file] if re.match(OWN_FILES, str(file)) and file.suffix != ".cu" else []


def parsing_flags(command: str) -> tuple[str, ...]:
    words = shlex.split(command.replace("-isystem ", "-isystem"))
    flags = tuple(word for word in words if word.startswith(("-I", "-D", "-std", "-isystem")))
    if "mingw32" not in command:
        return flags
    library = next(Path("/usr/lib/gcc", MINGW).glob("*-posix/include/c++"))
    return (*flags, f"--target={MINGW}", "-nostdinc++", f"-isystem{library}", f"-isystem{library / MINGW}")


def find_units(build: Path) -> list[Unit]:
    groups: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    entries = json.loads((build / "compile_commands.json").read_text())
    # A file that is compiled in several ways is checked in one.
    commands = {file: entry["command"] for entry in entries for file in sources_of(Path(entry["file"]))}
    for file, command in commands.items():
        groups[parsing_flags(command)].append(file)
    units = [
        Unit(tuple(files[start : start + MAX_FILES]), flags)
        for flags, files in groups.items()
        for start in range(0, len(files), MAX_FILES)
    ]
    return sorted(units, key=lambda unit: -len(unit.files))


def run_tidy(unit: Unit) -> list[str]:
    """Each finding, with its notes."""
    with tempfile.NamedTemporaryFile("w", suffix=unit.files[0].suffix) as joined:
        joined.writelines(
            f'#include "{file}"  // NOLINT(bugprone-suspicious-include)\n' for file in unit.files
        )
        joined.flush()
        settings = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}", f"--header-filter={OWN_FILES}"]
        command = ["clang-tidy", *settings, joined.name, "--", *unit.flags, *EXTRA_FLAGS]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    findings = [
        text for text in re.split(r"^(?=.+:\d+:\d+: error: )", done.stdout, flags=re.MULTILINE) if text
    ]
    if done.returncode < 0 or (done.returncode and not findings):
        return [f"clang-tidy failed on {unit.files[0]} and those beside it:\n{done.stderr}"]
    return findings


def check(unit: Unit) -> list[str]:
    findings = run_tidy(unit)
    errors = [finding for finding in findings if COMPILE_ERROR in finding]
    if not errors or len(unit.files) == 1:
        return findings
    clashing = tuple(file for file in unit.files if any(error.startswith(f"{file}:") for error in errors))
    if 0 < len(clashing) < len(unit.files):
        prefixes = tuple(f"{file}:" for file in clashing)
        sound = [
            finding for finding in findings if finding not in errors and not finding.startswith(prefixes)
        ]
        return sound + check(replace(unit, files=clashing))
    middle = len(unit.files) // 2
    return check(replace(unit, files=unit.files[:middle])) + check(replace(unit, files=unit.files[middle:]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of compile_commands.json")
    parser.add_argument(
        "folders", nargs="*", type=Path, default=[ROOT], help="check only these files and folders"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    folders = [folder.resolve() for folder in options.folders]
    units = [
        replace(unit, files=files)
        for unit in find_units(options.build)
        if (files := tuple(file for file in unit.files if any(map(file.is_relative_to, folders))))
    ]
    with ThreadPoolExecutor(options.jobs) as pool:
        findings = [finding for found in pool.map(check, units) for finding in found]
    print(*dict.fromkeys(findings), sep="", end="")
    count = sum(len(unit.files) for unit in units)
    print(f"clang-tidy checked {count} files: {'failed' if findings else 'clean'}")
    return int(bool(findings) or not units)


if __name__ == "__main__":
    sys.exit(main())
