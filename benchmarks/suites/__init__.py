"""Every suite, by name."""

from benchmarks.suites import (
    etl,
    family,
    fits,
    grid,
    interfaces,
    lloyd,
    many,
    out_of_core,
    quality,
    sampling,
    shortcuts,
    sparse,
)

SUITES = {
    suite.name: suite
    for module in (
        lloyd,
        fits,
        many,
        quality,
        grid,
        sampling,
        out_of_core,
        family,
        sparse,
        etl,
        shortcuts,
        interfaces,
    )
    for suite in module.SUITES
}
