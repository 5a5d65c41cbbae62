"""Time every function, module, estimator and command beside the obvious hand-written version.

Run as `python -m benchmarks.wide`. It prints the tables of docs/performance.md.
"""

import argparse
import functools
import statistics
import sys
import warnings

import numpy as np

from benchmarks.timing import describe_machine, interleave, print_table
from benchmarks.wide import algebra, commands, modules, workflows

SIZES = ("tiny", "usual", "large")
GROUPS = {"algebra": algebra, "modules": modules, "workflows": workflows, "commands": commands}


def measure(cases, options):
    """By job, interface and size: the speed-up and our seconds."""
    results = {}
    for size in options.sizes:
        for name, interface, make in cases(size):
            if options.jobs and name not in options.jobs:
                continue
            case = make()
            case.check(name)
            times = interleave({"ours": case.ours, "by hand": case.by_hand}, options.rounds)
            found = np.median(times["by hand"] / times["ours"]), np.median(times["ours"])
            results.setdefault(name, {}).setdefault(interface, {})[size] = found
            print(name, interface, size, *(f"{x:.3g}" for x in found), file=sys.stderr, flush=True)
    return results


def report(results, sizes):
    interfaces = list(dict.fromkeys(one for own in results.values() for one in own))

    def cell(found):
        return " / ".join(f"{found[size][0]:.1f}" for size in sizes) if found else ""

    def times(found):
        return " / ".join(f"{float(f'{1e3 * found[size][1]:.2g}'):g}" for size in sizes)

    def mean(interface, size):
        ratios = [own[interface][size][0] for own in results.values() if interface in own]
        return statistics.geometric_mean(ratios), None

    rows = [
        [name.replace("_", " "), *(cell(own.get(x)) for x in interfaces), times(own[interfaces[0]])]
        for name, own in results.items()
    ]
    means = [cell({size: mean(x, size) for size in sizes}) for x in interfaces]
    print_table(["Job", *interfaces, f"ms, {interfaces[0]}"], [*rows, ["all", *means, ""]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--jobs", nargs="+")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--transform", choices=["fft", "dct"], default="fft", help="of the algebra")
    parser.add_argument("--dtype", default="float64", help="of the algebra")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse")

    print(describe_machine(), end="\n\n")
    for group in options.groups:
        cases = GROUPS[group].cases
        if group == "algebra":
            cases = functools.partial(cases, transform=options.transform, dtype=options.dtype)
        if results := measure(cases, options):
            report(results, options.sizes)


if __name__ == "__main__":
    main()
