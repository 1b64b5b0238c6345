"""Whether code that was run again printed what was recorded."""

from stepmine.search.tree import Node


def new_output(node: Node) -> str | None:
    """What the sandbox printed for the code that ends at a node. None if no code does."""
    return node.step.output if node.step else None


def prints_again(node: Node, recorded: str) -> bool:
    return (new_output(node) or "").split() == recorded.split()
