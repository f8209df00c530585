"""The author's calls: stored, so that the same command resumes, and charged to a budget."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

from unflatter.chat import Backend
from unflatter.models.function import FunctionModel
from unflatter.runs.folder import OWNER_ONLY, Folder
from unflatter.runs.journal import Journal
from unflatter.seeds import digest

REUSING = "Reusing the replies stored in %s. Delete that file to ask afresh."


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
