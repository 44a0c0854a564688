"""How many cores this process may use."""


def available_cores() -> int:
    """The cores that the processor, this process's affinity and a container's quota all allow."""
    from loky import cpu_count

    return cpu_count()
