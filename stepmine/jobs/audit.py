def audit() -> None:
    raise NotImplementedError
