"""Runs each contender in a process of its own, and keeps the results."""

import json
import multiprocessing
import os
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from benchmarks import machine
from benchmarks.contenders import RESOURCES
from benchmarks.model import BUILD, Case, Result, Results, Settings, Suite, UnavailableError
from benchmarks.suites import SUITES

PATIENCE_SECONDS = 600  # for work off the clock: loading, warming up, recomputing costs


def run(
    suite: Suite, cases: Sequence[Case], contenders: Sequence[str] | None, settings: Settings
) -> Iterator[tuple[str, str, Result]]:
    """Yield (case, contender, result) as each is measured and stored."""
    for contender in dict.fromkeys(name for case in cases for name in case.jobs):
        if contenders and contender not in contenders:
            continue
        waiting = [case.name for case in cases if contender in case.jobs]
        while waiting:  # a process that dies loses one cell, and the next one takes the rest
            batch = waiting[:1] if suite.process_per_cell else waiting[:]
            for result in _run_process(suite.name, batch, contender, settings):
                case = waiting.pop(0)
                _store(suite, settings, case, contender, result)
                yield case, contender, result


def stored(suite: Suite, settings: Settings) -> Results:
    """Every cell that the suite has today, with the latest result at this scale and seed."""
    saved = _read(_results_path(suite, settings))
    return {
        case.name: {
            contender: saved.get(case.name, {}).get(contender, {"status": "not run"})
            for contender in case.jobs
        }
        for case in suite.cases
    }


def log_path(suite_name: str) -> Path:
    return BUILD / f"{suite_name}.log"


def failure(error: Exception) -> Result:
    if isinstance(error, UnavailableError):
        return {"status": str(error), "unavailable": True}
    is_missing = isinstance(error, ModuleNotFoundError) and "." not in (error.name or "")
    return {"status": "not installed" if is_missing else "failed", "error": repr(error)}


def _results_path(suite: Suite, settings: Settings) -> Path:
    return BUILD / f"scale{settings.scale:g}-seed{settings.seed}" / f"{suite.name}.json"


def _read(path: Path) -> Results:
    return json.loads(path.read_text()) if path.exists() else {}


def _store(suite: Suite, settings: Settings, case: str, contender: str, result: Result) -> None:
    path = _results_path(suite, settings)
    results = _read(path)
    row = results.setdefault(case, {})
    if result.get("unavailable") and contender in row:
        return  # forgetting --data must not erase what was measured with it
    row[contender] = result
    path.parent.mkdir(exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(results, indent=1))
    draft.replace(path)


def _run_process(
    suite_name: str, cases: list[str], contender: str, settings: Settings
) -> Iterator[Result]:
    BUILD.mkdir(parents=True, exist_ok=True)
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    scratch = (
        tempfile.TemporaryDirectory()
    )  # made here, so that it goes even if the process is killed
    arguments = sender, scratch.name, suite_name, cases, contender, settings
    process = context.Process(target=_serve, args=arguments)
    process.start()
    sender.close()
    try:
        for _ in cases:
            yield _receive(receiver, settings.timeout)
        process.join(30)
    except _NoResultError as error:
        yield error.args[0]
    finally:
        if process.is_alive():
            started = psutil.Process(process.pid)
            for member in [started, *started.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.join()
        scratch.cleanup()


class _NoResultError(Exception):
    """The process is of no more use. Holds what its cell shows."""


def _receive(receiver: Connection, timeout: float) -> Result:
    on_the_clock = False
    while receiver.poll(timeout if on_the_clock else PATIENCE_SECONDS):
        try:
            message = receiver.recv()
        except EOFError:
            raise _NoResultError({"status": "failed", "error": "its process died"}) from None
        if not isinstance(message, bool):
            return message
        on_the_clock = message
    if on_the_clock:
        raise _NoResultError({"seconds": timeout, "stopped": True})
    raise _NoResultError({"status": "failed", "error": "no answer"})


def _serve(
    sender: Connection,
    scratch: str,
    suite_name: str,
    cases: list[str],
    contender: str,
    settings: Settings,
) -> None:
    os.environ["TMPDIR"] = tempfile.tempdir = scratch
    with log_path(suite_name).open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    settings = replace(settings, on_clock=sender.send)
    by_name = {case.name: case for case in SUITES[suite_name].cases}
    with RESOURCES:
        for case in map(by_name.__getitem__, cases):
            print(f"== {case.name}: {contender}", flush=True)
            try:
                result = case.jobs[contender](settings, case.data and case.data(settings))
                result = {**result, "machine": machine.this_process()}
            except Exception as error:
                traceback.print_exc()
                result = failure(error)
            sender.send(result)
