"""Results as Markdown."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean

from benchmarks.model import OURS, Result, Results, Settings, Suite

NOTHING = "–"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds * 1000)} ms" if seconds < 1 else f"{figure(seconds)} s"


def megabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e6:,.0f} MB"


def describe(result: Result) -> str:
    if "status" in result:
        return result["status"]
    if result.get("stopped"):
        return f"stopped after {duration(result['seconds'])}"
    words: Mapping[str, Callable[..., str]] = {
        "seconds": duration,
        "passes": lambda passes: f"{passes} pass{'' if passes == 1 else 'es'}",
        "memory": megabytes,
        "text": str,
    }
    return ", ".join(word(result[key]) for key, word in words.items() if key in result)


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in line)} |" for line in lines)


def side_by_side(results: Results) -> str:
    """A column for each contender."""
    names = _contenders(results)
    return markdown(["Case", *names], ([case, *_cells(results[case], names)] for case in results))


def against_fastest(results: Results) -> str:
    """A column for each contender, and daskmeans against the fastest of the others."""
    names, rows, pairs = _contenders(results), [], []
    for case, row in results.items():
        peers = [row[name] for name in row if OURS not in name and "runs" in row[name]]
        fastest = min(peers, key=lambda result: result["seconds"], default={})
        pairs.append((row[OURS], fastest))
        rows.append([case, *_cells(row, names), _speed(*pairs[-1]), _cost(*pairs[-1])])
    header = ["Case", *names, "Against the fastest", "Cost ÷ the fastest's"]
    return f"{markdown(header, rows)}\n\n{_summary('the fastest peer', pairs)}".strip()


def against_each(results: Results) -> str:
    """A row for each case and peer."""
    rows = []
    for case, row in results.items():
        ours = row[OURS]
        peers = {name: result for name, result in row.items() if name != OURS}
        for name, peer in (peers or {NOTHING: {"text": NOTHING}}).items():
            ratios = _speed(ours, peer), _cost(ours, peer)
            rows.append([case, describe(ours), name, describe(peer), *ratios])
    return markdown(["Case", OURS, "Against", "Its result", "Speed", "Cost ÷ its cost"], rows)


def against_each_with_means(results: Results) -> str:
    summaries = [
        _summary(name, [(row[OURS], row[name]) for row in results.values()])
        for name in _contenders(results)
        if name != OURS
    ]
    return "\n\n".join([against_each(results), *filter(None, summaries)])


def fields(columns: Mapping[str, tuple[str, Callable[..., str]]]) -> Callable[[Results], str]:
    """A layout for daskmeans alone; `columns` maps a heading to a key and its format."""

    def cells(result: Result) -> list[str]:
        if "runs" not in result:
            return [describe(result), *[NOTHING] * (len(columns) - 1)]
        return [show(result[key]) if key in result else NOTHING for key, show in columns.values()]

    return lambda results: markdown(
        ["Case", *columns], ([case, *cells(row[OURS])] for case, row in results.items())
    )


def section(suite: Suite, results: Results, settings: Settings) -> str:
    machines = [r["machine"] for row in results.values() for r in row.values() if "machine" in r]

    def listed(key: str) -> str:
        return ", ".join(sorted({value for machine in machines for value in machine[key]}))

    command = f"python -m benchmarks {suite.name}"
    command += f" --scale {settings.scale:g}" * (settings.scale != 1)
    command += f" --seed {settings.seed}" * (settings.seed != 0)
    source = (
        f"`{command}` on {listed('cpu')}, {listed('date')}. "
        f"Versions: {listed('versions')}. BLAS: {listed('blas')}."
    )
    return "\n\n".join([suite.caption, suite.layout(results), *[source] * bool(machines)])


def write_section(page: Path, name: str, text: str) -> None:
    """Replace what lies between the suite's markers, or add them at the end."""
    start, end = f"<!-- suite:{name} -->", f"<!-- /suite:{name} -->"
    old = page.read_text(encoding="utf-8") if page.exists() else "# Benchmarks\n"
    if start not in old:
        old += f"\n## {name}\n\n{start}\n{end}\n"
    before, _, rest = old.partition(start)
    if end not in rest:
        raise SystemExit(f"{page} has {start} but no {end} after it")
    page.write_text(f"{before}{start}\n{text}\n{end}{rest.partition(end)[2]}", encoding="utf-8")


def _contenders(results: Results) -> list[str]:
    return list(dict.fromkeys(name for row in results.values() for name in row))


def _cells(row: Mapping[str, Result], names: Sequence[str]) -> list[str]:
    return [describe(row[name]) if name in row else NOTHING for name in names]


def _speed_up(ours: Result, peer: Result) -> float | None:
    return peer["seconds"] / ours["seconds"] if "runs" in ours and "seconds" in peer else None


def _speed(ours: Result, peer: Result) -> str:
    ratio = _speed_up(ours, peer)
    if ratio is None:
        return NOTHING
    words = f"{figure(ratio)}× faster" if ratio >= 1 else f"{figure(1 / ratio)}× as long"
    return f"{words} or better" if peer.get("stopped") else words


def _cost(ours: Result, peer: Result) -> str:
    return f"{ours['cost'] / peer['cost']:.4f}" if "cost" in ours and "cost" in peer else NOTHING


def _summary(name: str, pairs: Sequence[tuple[Result, Result]]) -> str:
    ratios = [ratio for pair in pairs if (ratio := _speed_up(*pair))]
    if len(ratios) < 2:
        return ""
    bound = "at least " * any(peer.get("stopped", False) for _, peer in pairs)
    return (
        f"Speed-up against {name}, over {len(ratios)} of {len(pairs)} cases: geometric mean "
        f"{bound}{figure(geometric_mean(ratios))}×, worst {figure(min(ratios))}×."
    )
