# SPDX-License-Identifier: LGPL-2.1-or-later
"""Judge analyze and explain on seeded incidents in the counted lab."""
import argparse
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import lab
from grade import Grade, Judge, Verdict
from plan import Incident, draw, draw_network
from truth import read_truth
from weaken import find_copies, read_version_6

COLUMNS = [("analyze", True), ("explain", True), ("analyze", False), ("explain", False)]
LAB_PROGRAMS = ["tracesync", *(f"tracesync-{name}.so" for name in ("plugin", "agent-fix", "unix")),
                *(f"utest/lab-{name}" for name in ("work", "incident", "spike", "victim"))]


@dataclass(frozen=True)
class Result:
    incident: Incident
    command: str
    copy: str
    description: str
    verdict: Verdict
    label: str


def judge(program: str, top: Path, incident: Incident) -> list[Result]:
    """There are no results for an incident that the lab could not record."""
    directory = top / str(incident.seed)
    if not (directory / "trace.dat").exists() or not (directory / "victim.log").exists():
        return []
    host = read_version_6(directory, "host")
    truth = read_truth(incident, directory, host.last_raw)
    label = "(missed the victim)" if incident.kind.is_delay and not truth.delays else incident.label
    results = []
    for copy in find_copies(incident, truth, directory):
        each = Judge(program, incident, truth, directory, copy, host.shown_ns)
        results += [Result(incident, "analyze", copy.name, copy.description, each.grade_analyze(), label),
                    Result(incident, "explain", copy.name, copy.description, each.grade_explain(), label)]
    return results


def print_row(label: str, results: list[Result]) -> None:
    cells = []
    for command, is_whole in COLUMNS:
        counts = Counter(each.verdict.grade for each in results
                         if each.command == command and (each.copy == "whole") == is_whole)
        cells.append("".join(f"{counts[grade] or '.':>5}" for grade in Grade))
    print(f"{label:19}{len({each.incident.seed for each in results}):4}  " + "  ".join(cells))


def print_table(results: list[Result]) -> None:
    print("Each column has four counts: right, vague, silent and wrong.")
    titles = [command + ("" if is_whole else ", weakened") for command, is_whole in COLUMNS]
    print(" " * 25 + "  ".join(f"{title:>20}" for title in titles))
    for label in sorted({each.label for each in results}):
        print_row(label, [each for each in results if each.label == label])
    scheduling = [each for each in results if each.incident.kind.is_scheduling and each.label == each.incident.label]
    if scheduling:
        print_row("scheduling kinds", scheduling)
    print_row("all", results)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/incidents", description=__doc__)
    parser.add_argument("-s", dest="seed", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("-n", dest="count", type=int, default=25, help="how many incidents (default: 25)")
    parser.add_argument("-k", dest="kinds", metavar="KIND", action="append", help="only the seeds that draw this kind")
    parser.add_argument("--net", action="store_true", help="draw the kinds of the network, which ping and redis time")
    parser.add_argument("-d", dest="directory", type=Path,
                        help="where the recordings are kept; one that is there is only judged again")
    parser.add_argument("-p", dest="program", default=str(lab.TOP / "build/release/tracesync"),
                        help="the tracesync to judge")
    parser.add_argument("-v", dest="is_verbose", action="store_true", help="list the vague answers too")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    directory = (arguments.directory or lab.TOP / ("build/incidents-net" if arguments.net else "build/incidents")).resolve()
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    incidents = [incident for incident in map(draw_network if arguments.net else draw, seeds)
                 if not arguments.kinds or incident.label in arguments.kinds]
    missing = [incident for incident in incidents if not (directory / str(incident.seed)).is_dir()]
    if missing:
        subprocess.run([lab.TOP / "scripts/build", "release", *LAB_PROGRAMS], stdout=sys.stderr, check=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as labs:
        list(labs.map(partial(lab.record, directory=directory),
                      [list(same) for _, same in groupby(missing, key=lambda incident: incident.boot)]))
    with ProcessPoolExecutor() as judges:
        judged = list(judges.map(partial(judge, os.path.abspath(arguments.program), directory), incidents))
    results = [result for each in judged for result in each]
    for result in results:
        if result.verdict.grade > Grade.VAGUE or (arguments.is_verbose and result.verdict.grade and result.copy == "whole"):
            print(f"{result.verdict.grade.name} {result.incident.seed} {result.command}, {result.copy} "
                  f"{result.description}: {result.verdict.reason} # {result.incident}")
    unrecorded = [incident for incident, each in zip(incidents, judged) if not each]
    for incident in unrecorded:
        print(f"NOT RECORDED {incident.seed} # {incident}; see {directory}/{incident.seed}*")
    print_table(results)
    return 1 if any(result.verdict.grade > Grade.VAGUE for result in results) else 2 if unrecorded else 0


if __name__ == "__main__":
    sys.exit(main())
