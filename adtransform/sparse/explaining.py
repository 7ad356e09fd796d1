"""Say what a sparse derivative's pattern is, and how its entries are found."""

from __future__ import annotations

from pathlib import Path

from adtransform.driver.explaining import explanation
from adtransform.driver.program import Program
from adtransform.sparse.calls import LiveMatrices
from adtransform.sparse.fragments import Fragment


def described(program: Program | None) -> list[str]:
    """For the latest call."""
    given = (arg for s in program.translation.block.walk() for arg in s.args) if program else ()
    matrices = next((arg for arg in given if isinstance(arg, LiveMatrices)), None)
    if not matrices or not matrices.structures:
        return ["The pattern is found in the first call. Give arguments to see it."]
    structure = matrices.structures[0]
    tracing, pattern = structure.tracing, structure.pattern
    stored = pattern if matrices.given is None else matrices.given
    counts = {
        mode: sum(
            batch.width for batch in matrices.batches(structure) if batch.is_forward == forward
        )
        for mode, forward in (("forward", True), ("reverse", False))
    }
    colours = " and ".join(f"{count} in {mode} mode" for mode, count in counts.items() if count)
    lines = [
        f"Pattern: {pattern.shape[0]:,} by {pattern.shape[1]:,}, with {stored.nnz:,} entries.",
        f"Colours: {colours or 0}{', using symmetry' * matrices.is_symmetric}.",
    ]
    rows, columns, site = structure.bottleneck
    if (
        min(rows, columns) > 1
        and 8 * rows * columns >= pattern.nnz
        and (place := tracing.places[site])
    ):
        lines += [
            f"It is dense because {rows:,} outputs each depend on {columns:,} inputs through",
            f"  {Path(place.file).name}:{place.line}: {place.statement}",
        ]
    if structure.is_unproven:
        lines.append("The given pattern is checked on each call, with one more direction.")
    if tracing.deciding is None:
        lines.append("Varying values choose indices, so it is found on each call, and may grow.")
    if structure.schedule:
        lines.append("Entries are computed directly. Colours are used if one is not finite.")
        return lines + _back_end(tracing.entries)
    lines.append("Entries are read from products with the colours.")
    return lines + _back_end(matrices.push if counts["forward"] else matrices.pull)


def _back_end(part: object) -> list[str]:
    if not isinstance(part, Fragment) or not (runner := part.latest_runner()):
        return []
    return explanation(runner.program, part.backend, runner).splitlines()[1:]
