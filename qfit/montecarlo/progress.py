"""Running a study to its end, with its progress kept in a checkpoint.

A `Ledger` holds the fits so far, and saves them in the file that docs/file-formats.md describes.
`complete` hands the remaining replicates to an executor. A task is a run of replicates in one cell,
which is split only to fill idle workers. A task that runs long hands back the rest, so that all
workers finish together. How the work is cut never changes a result.
"""

import copy
import glob
import json
import math
import os
import sys
import time
from collections import deque
from collections.abc import Collection, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

import numpy as np

from .._core.threads import get_workers
from .._runtime import allow_interrupt, holding_interrupts
from ..engine.maximum import STATUS
from .design import FIELDS, PATIENCE, RAISED, StudyDesign, Task, TaskFits, run_task, warm_up

if TYPE_CHECKING:
    from tqdm import tqdm

FilePath = str | os.PathLike[str]

FORMAT, VERSION = "qfit-study", 2
METHODS = ("profile", "integrated")
"""Where a fit's intervals come from. Files store the position; a changed method takes the next."""
METHOD = len(METHODS) - 1
_REPEATED = 3  # So many replicates of each cell are run again, to recognise the user's functions.
# Saves are at least this many seconds apart, and this many times as long as the last one took.
_LEAST_PAUSE, _PAUSE_FACTOR = 0.25, 20
_DAMAGED = "is not the checkpoint of a study, or is damaged"

_SHORTEST_TASK = 100_000  # For fewer values, handing out a task rivals its compiled work.


def _rename(draft: Path, path: Path) -> None:
    """Try for about a second, as a scanner or a backup may hold the file."""
    for _ in range(round(1 / _LEAST_PAUSE)):
        with suppress(OSError):
            draft.replace(path)
            return
        time.sleep(_LEAST_PAUSE)
    draft.replace(path)


class Ledger:
    """The fits so far. With a `path`, they are also kept on disk."""

    def __init__(self, design: StudyDesign, path: FilePath | None, *, any_seed: bool) -> None:
        self.design, shape = design, (len(design.cells), design.replicates)
        self.fits = np.zeros((*shape, len(design.names), len(FIELDS)))
        self.done, self.methods = np.zeros(shape, bool), np.full(shape, METHOD, np.uint8)
        self.errors: dict[str, str] = {}
        self._path = None if path is None else Path(path).expanduser().resolve()
        self._due, self._unsaved = 0.0, True
        if self._path and self._path.exists() and self._path.stat().st_size:
            self._load(self._path, any_seed)
        if self._path:  # A process that is killed while it saves leaves its draft.
            for draft in self._path.parent.glob(f".{glob.escape(self._path.name)}.[0-9]*.tmp"):
                draft.unlink(missing_ok=True)
        self.save()  # A path that cannot be written fails now, not after the work.

    def add(self, task: Task, fits: TaskFits) -> None:
        """Enter a finished task. Saving takes at most a twentieth of the time."""
        part = task.cell, slice(task.start, task.start + len(fits.values))
        self.fits[part], self.done[part] = fits.values, True
        self.errors = fits.errors | self.errors
        self._unsaved = True
        if time.monotonic() > self._due:
            self.save()

    def gaps(self) -> list[Task]:
        """Return the runs of replicates that remain."""
        cells, edges = np.nonzero(np.diff(self.done, axis=1, prepend=True, append=True))
        return list(map(Task, cells[::2].tolist(), edges[::2].tolist(), edges[1::2].tolist()))

    def save(self) -> None:
        """Replace the file in one step, so that it is whole whenever the process dies."""
        if self._path is None or not self._unsaved:
            return
        began = time.monotonic()
        header = {"format": FORMAT, "version": VERSION, "settings": self.design.stored()}
        text = json.dumps(header | {"errors": self.errors})
        draft = self._path.with_name(f".{self._path.name}.{os.getpid()}.tmp")
        try:
            with draft.open("wb") as file:
                fits, methods = self.fits[self.done], self.methods[self.done]
                np.savez(file, header=text, done=self.done, fits=fits, methods=methods)
                file.flush()
                os.fsync(file.fileno())
            _rename(draft, self._path)
        except OSError as error:
            message = f"cannot write the checkpoint: {error.strerror}"
            raise OSError(error.errno, message, str(self._path)) from None
        finally:
            draft.unlink(missing_ok=True)
        now = time.monotonic()
        self._due, self._unsaved = now + max(_LEAST_PAUSE, _PAUSE_FACTOR * (now - began)), False

    def _load(self, path: Path, any_seed: bool) -> None:
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                problem = self._restore(arrays, any_seed)
        except PermissionError:
            raise
        except Exception:  # Each of zipfile, zlib, NumPy and json has its own ways to fail.
            problem = _DAMAGED
        if problem := problem or self._changed_function():
            raise ValueError(f"{path} {problem}. To start afresh, choose another checkpoint path")
        self._unsaved = False

    def _restore(self, arrays: Mapping[str, np.ndarray], any_seed: bool) -> str:
        """Enter the saved fits, and the seed if none was given; or else say why not.

        A damaged file may raise any error.
        """
        header = json.loads(arrays["header"].item())
        version = header["version"]
        if header["format"] != FORMAT or not version >= 1:
            return _DAMAGED
        if version > VERSION:
            return f"has format version {int(version)}, which needs a newer qfit"
        saved, errors = header["settings"], dict(header["errors"])
        done, fits = arrays["done"], arrays["fits"]
        methods = np.zeros(len(fits), np.uint8) if version == 1 else arrays["methods"]
        if version == 1:  # It had one estimator and one method, and no coverage of loc and scale.
            saved |= {"estimator": "auto"}
            fits = np.concatenate([fits, np.full((*fits.shape[:2], 2), np.nan)], axis=2)
        known = np.isin(fits[:, :, FIELDS.index("outcome")], [RAISED, *STATUS]).all()
        if not (known and done.dtype == bool and np.isin(methods, range(len(METHODS))).all()):
            return _DAMAGED

        if any_seed:
            self.design.seed = int(saved["rng"], 16)
        changes = [
            f"{key} was {saved[key]} and is now {value}" if key != "rng" else "rng differs"
            for key, value in self.design.stored().items()
            if saved[key] != value
        ]
        if changes:
            return "is the checkpoint of different settings: " + "; ".join(changes)
        finished = int(done.sum())
        shapes = self.done.shape, (finished, *self.fits.shape[2:]), (finished,)
        if (done.shape, fits.shape, methods.shape) != shapes:
            return _DAMAGED
        self.done, self.errors = done, errors
        self.fits[done], self.methods[done] = fits, methods
        return ""

    def _changed_function(self) -> str:
        """A name does not identify a function, so see whether it still gives the saved fits."""
        for cell in [] if self.design.compiled else range(len(self.done)):
            for start in np.flatnonzero(self.done[cell])[:_REPEATED].tolist():
                again = run_task(self.design, Task(cell, start, start + 1)).values[0]
                saved = self.fits[cell, start]
                if self.methods[cell, start] != METHOD:  # Only its finite estimates are the same.
                    finite = np.isfinite(saved[:, 0])
                    again, saved = again[finite, 0], saved[finite, 0]
                if not np.allclose(again, saved, equal_nan=True):  # Machines round differently.
                    return (
                        "is the checkpoint of different settings: the sampler or an estimator no"
                        " longer gives the saved results (a sampler must draw from its `rng` alone)"
                    )
        return ""


def _progress_bar(wanted: bool | None, total: int, done: int) -> "tqdm | None":
    """Return a bar where one is wanted, by default on a terminal or in a notebook; or None."""
    delay = PATIENCE if wanted is None else 0.0  # A quick study shows none unless asked.
    if wanted is None:
        shell = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()
        wanted = hasattr(shell, "kernel") or (sys.stderr is not None and sys.stderr.isatty())
    if not wanted:
        return None
    with holding_interrupts():
        from tqdm import tqdm

    return tqdm(total=total, initial=done, unit=" replicates", delay=delay, smoothing=0.1)


class _Channel:
    """An executor with the design that its tasks need, and a bound on how many may wait."""

    def __init__(self, executor: Executor, design: StudyDesign) -> None:
        self.window, self._counted = 2 * get_workers(), -math.inf
        # Dask's executor has no public way to its client, which can keep the design on the workers.
        self._client = getattr(executor, "_client", None)
        if self._client is not None:  # The result of a task stays on the workers.
            design = self._client.submit(copy.copy, design, pure=False)
        self.submit = lambda task: executor.submit(run_task, design, task)

    def resize(self, pending: Collection[Future[TaskFits]]) -> None:
        """Keep every worker busy, with a task or so to spare."""
        if self._client is None:  # An executor does not tell its size, so grow until tasks wait.
            if all(future.running() or future.done() for future in pending):
                self.window += 1
        elif time.monotonic() > self._counted + PATIENCE:  # A cluster's threads come and go.
            threads, self._counted = sum(self._client.nthreads().values()), time.monotonic()
            self.window = 2 * threads + 2


def _feed(ledger: Ledger, executor: Executor, bar: "tqdm | None") -> None:
    channel = _Channel(executor, ledger.design)
    design, gaps = ledger.design, deque(ledger.gaps())
    pending: dict[Future[TaskFits], Task] = {}
    finished: SimpleQueue[Future[TaskFits]] = SimpleQueue()
    try:
        while gaps or pending:
            allow_interrupt()
            while gaps and len(pending) < channel.window:
                cell, start, stop = gaps.popleft()
                parts = max(channel.window - len(pending) - len(gaps), 1)
                # The user's code may take any time, so no task of it is too short.
                least = design.compiled * _SHORTEST_TASK // design.cells[cell][1]
                task = Task(cell, start, min(start + max((stop - start) // parts, least, 1), stop))
                if task.stop < stop:
                    gaps.appendleft(Task(cell, task.stop, stop))
                future = channel.submit(task)
                pending[future] = task
                future.add_done_callback(finished.put)
            with suppress(Empty):  # Only a wait that ends lets Ctrl-C in.
                future = finished.get(timeout=0.2)
                task = pending.pop(future)
                ledger.add(task, fits := future.result())
                if (reached := task.start + len(fits.values)) < task.stop:
                    gaps.appendleft(task._replace(start=reached))
                if bar is not None:
                    bar.update(len(fits.values))
                channel.resize(pending)
    finally:
        for future in pending:
            future.cancel()


def complete(ledger: Ledger, executor: Executor | None, progress: bool | None) -> None:
    """Run the replicates that `ledger` lacks. However that ends, what is finished is saved."""
    if ledger.done.all():
        return
    warm_up()
    bar = _progress_bar(progress, ledger.done.size, int(ledger.done.sum()))
    threads = ThreadPoolExecutor(get_workers(), "qfit-study")
    try:
        # Ctrl-C can leave a future locked, and its thread stuck. A user's executor may block.
        with holding_interrupts() if executor is None else nullcontext():
            _feed(ledger, threads if executor is None else executor, bar)
    finally:
        threads.shutdown(wait=False)
        if bar is not None:
            bar.close()
        ledger.save()
