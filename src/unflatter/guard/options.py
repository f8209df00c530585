"""The guard's options."""

from typing import Annotated, Literal

from pydantic import Field

from unflatter.command import Option
from unflatter.options import (
    MODELS,
    THIS_MACHINE,
    UNNAMED,
    Connection,
    Host,
    MemoryOptions,
    PolicyOptions,
    Port,
    SecondOpinionOptions,
)
from unflatter.values import File


class GuardOptions(PolicyOptions, SecondOpinionOptions, MemoryOptions):
    upstream: Annotated[str, Option("URL", "The model's server, with or without /v1.")]
    on_flag: Annotated[
        Literal["report", "regenerate"],
        Option("ACTION", "report, or regenerate a flagged reply without the memory.", first=True),
    ] = "report"
    judge: Annotated[Connection, Option("MODEL", f"Reads prose for the detector: local, {MODELS}")] = UNNAMED
    probe: Annotated[File | None, Option("DIR", "A probe for the detector.")] = None
    check_seconds: Annotated[
        float, Field(gt=0), Option("S", "The longest wait for a check, a second call or a second opinion.")
    ] = 30
    max_body_mib: Annotated[float, Field(gt=0), Option("MIB", "Refuse larger requests.")] = 32
    log: Annotated[
        File | None, Option("FILE", "Append each conversation's text, for `unflatter audit`.", first=True)
    ] = None


class GuardCommandOptions(GuardOptions):
    port: Port = 8100
    host: Host = THIS_MACHINE
