"""The progress bar of `verbose=True`."""

import threading
from typing import Any, Self


class Progress:
    """Counts finished problems and shows the latest gap, from any thread. Silent unless `shown`."""

    def __init__(
        self, shown: bool = False, title: str = "", total: int | None = 1, unit: str = "problem"
    ):
        self._bar: Any = None
        self._lock = threading.Lock()
        if shown:
            from tqdm.auto import tqdm  # in Jupyter, this imports the widgets, which is slow

            # With miniters at zero, an update that adds nothing still redraws now and then.
            self._bar = tqdm(total=total, desc=title, unit=unit, miniters=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def expect(self, n_more: int) -> None:
        if self._bar is not None:
            n_finished = self._bar.n
            self._bar.reset(self._bar.total + n_more)
            self._bar.update(n_finished)

    def show_gap(self, gap: float) -> None:
        self.finish(0, gap)

    def finish(self, n_finished: int = 1, gap: float | None = None) -> None:
        if self._bar is not None:
            with self._lock:
                if gap is not None:
                    self._bar.set_postfix_str(f"gap={gap:.1e}", refresh=False)
                self._bar.update(n_finished)
