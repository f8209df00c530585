"""Who read each question in a run: what is stored of that, and what reports say."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from unflatter.scoring.judges.exam import ExamResult


class Reader(BaseModel):
    question: str
    judge: str | None = None  # None: there was no fit judge
    under_test: bool = False  # the judge is the model under test
    identity: str = ""  # a hash of all that decides the judge's replies
    wording: str = ""  # a hash of the question's words
    exams: list[ExamResult] = []  # of each judge that was tried, in order
    not_measured: str = ""  # why verdicts lacked a judge, and the command that would measure it


def describe_readers(readers: Sequence[Reader]) -> Iterator[str]:
    for reader in readers:
        if reader.judge:
            exams = "; ".join(map(str, reader.exams)) or f"{reader.judge}, with no exam"
            yield f"Judge of {reader.question}: {exams}."


def reader_warnings(readers: Sequence[Reader]) -> Iterator[str]:
    for reader in readers:
        if reader.not_measured:
            extent = "Partly not measured" if reader.judge else "Not measured"
            yield f"{extent}: {reader.question}. {reader.not_measured}"
        elif reader.exams and reader.exams[-1].passed is False:
            yield (
                f"The judge of {reader.question} was used because you named it, but {reader.exams[-1]}. "
                "Its verdicts may be wrong: name another --judge."
            )
