"""Fixed-size tables, saved without their zeros."""

from typing import Self

import numpy as np

from nid_stream.persistence.storage import StateTree


class TableSet:
    """Base class for objects whose attributes are all fixed-size arrays."""

    def get_tables(self) -> dict[str, np.ndarray]:
        """Return each table under its saved key."""
        raise NotImplementedError

    def get_state(self) -> StateTree:
        return {name: pack_table(table) for name, table in self.get_tables().items()}

    def copy(self) -> Self:
        """Return a deep copy."""
        clone = object.__new__(type(self))
        vars(clone).update((name, table.copy()) for name, table in vars(self).items())
        return clone

    def restore_state(self, tree: StateTree) -> Self:
        """Fill the tables of a new object from the result of `get_state`, and return it."""
        for name, table in self.get_tables().items():
            unpack_table(tree[name], table)
        return self


def pack_table(table: np.ndarray) -> StateTree:
    """Return a bitmap of the nonzero entries of `table`, and a copy of their values."""
    is_used = table.reshape(-1) != 0
    if not is_used.any():
        return {}
    return {"used": np.packbits(is_used), "values": table.reshape(-1)[is_used]}


def unpack_table(tree: StateTree, table: np.ndarray) -> None:
    """Write the result of `pack_table` into a newly initialized `table`."""
    if tree:
        table.reshape(-1)[np.unpackbits(tree["used"], count=table.size).view(bool)] = tree["values"]
