"""Write and read the last two checkpoints of a state directory."""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nid_stream.errors import DamagedFileError
from nid_stream.persistence import migrations, storage
from nid_stream.persistence.validation import StateNode

logger = logging.getLogger(__name__)

CHECKPOINTS_DIRECTORY = "checkpoints"

_KIND = "checkpoint"
_MAX_CHECKPOINTS = 2


def _list_checkpoints(state_directory: Path) -> list[Path]:
    paths = (state_directory / CHECKPOINTS_DIRECTORY).glob("*.npz")
    return sorted((path for path in paths if path.stem.isdecimal()), key=lambda p: int(p.stem))


def write_checkpoint(
    state_directory: Path, tree: storage.StateTree, before_replace: Callable[[], None]
) -> None:
    """Write a checkpoint durably, then delete the oldest. `before_replace` may raise to cancel."""
    (state_directory / CHECKPOINTS_DIRECTORY).mkdir(mode=0o700, exist_ok=True)
    paths = _list_checkpoints(state_directory)
    sequence_number = int(paths[-1].stem) + 1 if paths else 1
    new_path = state_directory / CHECKPOINTS_DIRECTORY / f"{sequence_number:08d}.npz"
    storage.write_tree(new_path, _KIND, tree, before_replace)
    for path in _list_checkpoints(state_directory)[:-_MAX_CHECKPOINTS]:
        path.unlink()


def read_checkpoint(
    state_directory: Path, validate: Callable[[StateNode], None], is_writer: bool
) -> storage.StateTree | None:
    """Return the newest valid checkpoint, or None if there are no checkpoint files.

    If `is_writer` is true and an older checkpoint is valid, damaged newer ones are renamed.
    """
    errors: dict[Path, DamagedFileError] = {}
    for path in reversed(_list_checkpoints(state_directory)):
        try:
            tree = migrations.read_tree(path, _KIND, validate)
        except DamagedFileError as error:
            errors[path] = error
            continue
        for damaged_path, cause in errors.items():
            logger.warning("%s; going back to the checkpoint before it", cause)
            if is_writer:
                damaged_path.replace(damaged_path.with_name("damaged"))
        return tree
    if errors:
        raise DamagedFileError(
            f"{next(iter(errors.values()))}; no earlier checkpoint is valid either: "
            f"restore {state_directory} from a backup, or start a new state directory"
        )
    return None


def read_saved_options(state_directory: Path) -> dict[str, Any]:
    """Return the options in the newest readable checkpoint. This is read-only and needs no lock."""
    for path in reversed(_list_checkpoints(state_directory)):
        with contextlib.suppress(DamagedFileError, FileNotFoundError):
            _, tree = storage.read_versioned_tree(path, _KIND, load_arrays=False)
            return dict(tree["state"]["options"])
    return {}
