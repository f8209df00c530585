"""The author that is used where none is named, and the journal that lets the same command resume."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

from unflatter.chat import Backend
from unflatter.errors import Unavailable
from unflatter.models.function import FunctionModel
from unflatter.runs.folder import OWNER_ONLY, Folder
from unflatter.runs.journal import Journal
from unflatter.runs.local_judge import DEFAULT, DOWNLOAD, LocalDefault, is_downloaded, open_local_judge
from unflatter.seeds import digest

SLOW = "The cases are written on this machine by %s, which is slow on a CPU. %s names another."
REUSING = "Reusing the replies stored in %s. Delete that file to ask afresh."


def default_author(flag: str) -> Backend:
    """The local judge, unless it would have to be fetched. `flag` is the option that names another."""
    if LocalDefault().obstacle or not is_downloaded():
        raise Unavailable(
            f"Name a model to write the cases: {flag} openai:NAME, say, or {flag} local, which runs on this "
            f"machine and is a download of {DOWNLOAD}."
        )
    logging.getLogger("unflatter").warning(SLOW, DEFAULT.name, flag)
    return open_local_judge()


@contextmanager
def journal_of(backend: Backend, folder: Folder) -> Iterator[Journal]:
    """In the locked folder. Each model has its own, and so has each version of a function."""
    code = backend.code if isinstance(backend, FunctionModel) else ""
    path = folder.path / f"author-{digest(dict(backend.identity), code)[:8]}.sqlite"
    path.touch(OWNER_ONLY)
    with closing(Journal(path)) as journal:
        if not journal.is_empty():
            logging.getLogger("unflatter").warning(REUSING, path)
        yield journal
