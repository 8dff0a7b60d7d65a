"""A worker's two threads after the journal: one processes and publishes, the other stores segments."""

import logging
import queue
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from photic.daemon.recorder import Recorder
from photic.errors import describe
from photic.formats.message import Message
from photic.formats.segment import Segment
from photic.formats.store import Store
from photic.formats.table import Table
from photic.instruments.processor import Processor, Segmenter
from photic.instruments.results import last_checkpoint
from photic.pipelines.base import EVENTS

log = logging.getLogger(__name__)

# Results can be rebuilt and the journal cannot, so the last of the disk is left to the journal.
RESULTS_FLOOR_BYTES = 128 << 20
_SEGMENT_S_WITHOUT_JOURNAL = 60.0
_TAP_TABLES = 10_000
HUNG_S = 120.0


class Processing:
    def __init__(
        self, store: Store, recorder: Recorder, publish: Callable[[Message], None], segment_s: float
    ):
        self.next_seq = 0
        self.rows: Counter[str] = Counter()
        self.losses: Counter[str] = Counter()
        self.error = ""
        """Why segments are not being stored at present."""
        self._store = store
        self._recorder = recorder
        self._publish = publish
        self._segment_s = segment_s
        self._segments: queue.Queue[Segment | None] = queue.Queue(maxsize=1)
        self._taps: tuple[tuple[str, queue.Queue[Table]], ...] = ()
        self._taps_lock = threading.Lock()
        self._progressed_s = time.monotonic()
        self._has_failed = False
        self._threads = [
            threading.Thread(target=self._process, name="pipeline", daemon=True),
            threading.Thread(target=self._keep_segments, name="segments", daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    @property
    def is_running(self) -> bool:
        """Ticks come every second, so a pipeline that has finished no record for long is hung."""
        is_hung = time.monotonic() - self._progressed_s > HUNG_S
        return not (is_hung or self._has_failed)

    def join(self) -> None:
        """Wait for the last segment, after the recorder has closed."""
        if self.is_running:
            self._threads[0].join()
            self._threads[1].join()

    @contextmanager
    def tap(self, stream: str) -> Iterator[queue.Queue[Table]]:
        """A stream's tables from now on, for a sequence that waits on results."""
        tap = (stream, queue.Queue[Table](_TAP_TABLES))
        with self._taps_lock:
            self._taps = (*self._taps, tap)
        try:
            yield tap[1]
        finally:
            with self._taps_lock:
                self._taps = tuple(other for other in self._taps if other is not tap)

    def _process(self) -> None:
        try:
            processor = Processor(self._store, last_checkpoint(self._store.segments()))
            segmenter = Segmenter(processor, self._segments.put)
            for record in self._recorder.follow(processor.next_seq):
                segmenter.segment_s = self._segment_s
                if self._recorder.error:  # Then the reserve holds the only copy.
                    segmenter.segment_s = min(self._segment_s, _SEGMENT_S_WITHOUT_JOURNAL)
                for message in segmenter.feed(record):
                    if message.run == self._recorder.run:  # Earlier runs are being recovered, not repeated.
                        self._deliver(message)
                self.next_seq, self._progressed_s = record.seq + 1, time.monotonic()
            segmenter.cut()
        except Exception:
            self._has_failed = True
            log.exception("Processing has failed.")
        finally:
            self._segments.put(None)

    def _deliver(self, message: Message) -> None:
        self._publish(message)
        table = message.table
        self.rows[table.schema.name] += len(table)
        if table.schema.name == EVENTS.name:
            for name, lost in zip(table["event"].tolist(), table["lost"].tolist(), strict=True):
                if lost:
                    self.losses[name] += lost
        for stream, tables in self._taps:
            if stream == table.schema.name:
                with suppress(queue.Full):
                    tables.put_nowait(table)

    def _keep_segments(self) -> None:
        while segment := self._segments.get():
            self._recorder.sync(segment.checkpoint.next_seq)  # A segment must never be ahead of the journal.
            try:
                self._keep(segment)
            except Exception as error:  # The journal can rebuild a segment, so none is worth a crash.
                if not self.error:
                    log.error("Results cannot be stored (%s). Summaries go to the reserve.", describe(error))
                self.error = describe(error)
                with suppress(Exception):
                    self._store.reserve_segment(segment.essentials())
            else:
                self.error = ""
                with suppress(OSError):
                    self._store.empty_reserve()

    def _keep(self, segment: Segment) -> None:
        if shutil.disk_usage(self._store.folder).free < RESULTS_FLOOR_BYTES:
            raise OSError(0, "the disk is nearly full")
        self._store.write_segment(segment)
