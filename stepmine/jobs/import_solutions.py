def import_solutions() -> None:
    raise NotImplementedError
