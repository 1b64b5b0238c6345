"""Self-evolution: each round's data trains the models that make the next round's data."""

from stepmine.jobs.evolve.loop import AwaitingModels, Evolution, RoundResult, evolve

__all__ = ["AwaitingModels", "Evolution", "RoundResult", "evolve"]
