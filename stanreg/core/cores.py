"""How many cores this process may use."""

from contextlib import AbstractContextManager, nullcontext


def available_cores() -> int:
    """The cores that the processor, this process's affinity and a container's quota all allow."""
    from loky import cpu_count

    return cpu_count()


def one_blas_thread(wanted: bool = True) -> AbstractContextManager:
    """For work that already fills the cores, where the idle threads of matrix products would only spin."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas") if wanted else nullcontext()
