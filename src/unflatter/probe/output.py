"""How the `probe` commands end."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from unflatter.probe.train import ProbeResult
    from unflatter.probe.use import Damage


def show_probe(result: "ProbeResult", as_json: bool) -> None:
    from unflatter.console import out, plain
    from unflatter.probe.pages import describe_calibration, describe_fit, fit_table
    from unflatter.report.terminal import print_page

    if as_json:
        facts = result.probe.model_dump(mode="json", exclude={"seen"})
        fit = result.fit.model_dump(mode="json") if result.fit else {}
        typer.echo(json.dumps({**facts, **fit, "warnings": result.warnings}, indent=2))
    elif result.fit:
        out.print(plain(describe_fit(result.fit), "bold"), fit_table(result.fit))
        print_page(out, result.folder)
        out.print(plain(f"Next: unflatter probe calibrate {result.folder} --model MODEL"), soft_wrap=True)
    else:
        out.print(plain(describe_calibration(result.probe)))
    show_warnings(result.warnings)


def show_damage(result: "Damage", as_json: bool) -> None:
    from unflatter.console import out
    from unflatter.probe.pages import damage_table

    if as_json:
        typer.echo(result.model_dump_json(indent=2, ensure_ascii=True))
    else:
        out.print(damage_table(result.probes))
    show_warnings(result.warnings)


def show_warnings(warnings: Sequence[str]) -> None:
    from unflatter.console import err
    from unflatter.report.terminal import print_warnings

    print_warnings(err, warnings)
