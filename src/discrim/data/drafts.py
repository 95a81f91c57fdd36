"""The unfinished files and folders of this process, listed so that a signal can remove them."""

import os
import shutil
from pathlib import Path

_drafts: set[Path] = set()


def new_draft(folder: Path) -> Path:
    """An unused name in the folder. It is listed before the file or folder is created."""
    draft = folder / f".discrim-{os.urandom(16).hex()}"
    _drafts.add(draft)
    return draft


def remove_draft(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    elif draft.exists():
        draft.unlink(missing_ok=True)
    _drafts.discard(draft)


def remove_all_drafts() -> None:
    for draft in list(_drafts):
        remove_draft(draft)
