"""Reaches into the real process from outside, so that the product needs no switch for tests."""

import os
import signal
from datetime import datetime, timedelta

if wanted := os.environ.get("TEST_DIE"):
    import msgspec

    from gatepress.trace import sharing
    from gatepress.trace.journal import Journal

    where, _, line = wanted.partition(" ")
    append = Journal.append

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    def append_or_die(journal, event):
        text = msgspec.json.encode(event).decode()
        if line.isdigit():
            fatal = journal.seq + 1 == int(line)
        else:
            fatal = all(word in text for word in line.split())
        if not fatal or where != "before":
            append(journal, event)
        if fatal and where == "after" and sharing.current.is_shared:
            record = sharing.current.record
            sharing.current.record = lambda *args: (record(*args), die())
        elif fatal:
            die()

    Journal.append = append_or_die

if offset_file := os.environ.get("TEST_CLOCK"):
    from gatepress import clock

    class Shifted(datetime):
        @classmethod
        def now(cls, tz=None):
            with open(offset_file) as stream:
                return datetime.now(tz) + timedelta(seconds=float(stream.read()))

    clock.datetime = Shifted
    if os.environ.get("TEST_CLOCK_OF_SCHEDULER"):
        import apscheduler.schedulers.base

        apscheduler.schedulers.base.datetime = Shifted

if os.environ.get("TEST_SKIP_PAUSES"):
    import time

    from gatepress.process.stopping import Stop

    skipped, monotonic = [0.0], time.monotonic

    def skip(_stop, seconds):
        skipped[0] += seconds

    Stop.sleep = skip
    time.monotonic = lambda: monotonic() + skipped[0]

if silence := os.environ.get("TEST_SILENCE"):
    from gatepress.cluster import liveness

    liveness.SILENCE = float(silence)
    liveness.BEAT = liveness.SILENCE / 10
