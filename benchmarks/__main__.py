"""Run daskmeans and its peers side by side, and print or write the tables."""

import argparse
from pathlib import Path

from benchmarks import machine, runner, tables
from benchmarks.model import ROOT, Case, Settings, Suite
from benchmarks.suites import SUITES


def positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError(text)
    return float(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: all)")
    add("--only", action="append", metavar="CASE", help="cases whose name holds this; repeatable")
    add("--contenders", type=lambda text: text.split(","), metavar="A,B")
    add("--repeats", type=int, default=3, metavar="N", help="most timed runs; slow ones run once")
    add("--scale", type=positive, default=1.0, metavar="F", help="share of the rows and seeds")
    add("--seed", type=int, default=0, metavar="S", help="for the generated data and the fits")
    add("--data", type=Path, metavar="FOLDER", help="public sets as .npz, and best_known.json")
    add("--timeout", type=positive, default=900.0, metavar="SECONDS", help="for one timed run")
    add("--write", action="store_true", help="put the tables into docs/benchmarks.md")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--list", action="store_true", help="only name the cases and their contenders")
    instead("--prepare", action="store_true", help="only generate the data sets")
    instead("--stored", action="store_true", help="only make the tables, from stored results")
    options = parser.parse_args()

    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite {', '.join(sorted(unknown))}; choose from {', '.join(SUITES)}")
    options.suites = [SUITES[name] for name in options.suites or SUITES]
    cases = [case for suite in options.suites for case in chosen(suite, options.only)]
    if not cases:
        parser.error("--only matches no case; --list names them")
    known = sorted({name for case in cases for name in case.jobs})
    if unknown := set(options.contenders or ()) - set(known):
        parser.error(f"no contender {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    if options.repeats < 1:
        parser.error(f"--repeats must be at least 1, got {options.repeats}")
    if options.write and (options.list or options.prepare):
        parser.error("--list and --prepare make no table to --write")
    return options


def chosen(suite: Suite, only: list[str] | None) -> list[Case]:
    wanted = [text.lower().replace("×", "x") for text in only or [""]]
    return [
        case
        for case in suite.cases
        if any(text in case.name.lower().replace("×", "x") for text in wanted)
    ]


def prepare(case: Case, settings: Settings) -> None:
    try:
        print(f"{case.name}: {case.data(settings) if case.data else 'no data'}", flush=True)
    except Exception as error:
        print(f"{case.name}: {error}", flush=True)


def measure(suite: Suite, cases: list[Case], contenders: list[str], settings: Settings) -> None:
    kernels_shown = set()
    for case, contender, result in runner.run(suite, cases, contenders, settings):
        if "machine" in result and contender not in kernels_shown:
            kernels_shown.add(contender)
            print(f"{contender}, BLAS: {', '.join(result['machine']['blas'])}")
        line = f"  {case}: {contender}: {tables.describe(result)}"
        if "cost" in result:
            line += f", cost {result['cost']:.7g}"
        if "error" in result:
            line += f": {result['error']} (see {runner.log_path(suite.name)})"
        print(line, flush=True)


def main() -> None:
    options = parse()
    settings = Settings(options.repeats, options.scale, options.seed, options.data, options.timeout)
    machine.choose_blas_kernel()
    for suite in options.suites:
        if not (cases := chosen(suite, options.only)):
            continue
        print(f"\n## {suite.name}\n", flush=True)
        if options.list:
            print(*(f"{case.name}: {', '.join(case.jobs)}" for case in cases), sep="\n")
        elif options.prepare:
            for case in cases:
                prepare(case, settings)
        else:
            if not options.stored:
                measure(suite, cases, options.contenders, settings)
            text = tables.section(suite, runner.stored(suite, settings), settings)
            print(f"\n{text}", flush=True)
            if options.write:
                tables.write_section(ROOT / "docs" / "benchmarks.md", suite.name, text)


if __name__ == "__main__":
    main()
