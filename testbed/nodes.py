"""Steps written out by hand."""

from stepmine.formats.rstar import Rstar
from stepmine.schemas.records import Action
from stepmine.search.tree import Node


def rstar_node(action: Action, text: str, **fields) -> Node:
    return Node(action, text, step=Rstar().read(action, text), **fields)
