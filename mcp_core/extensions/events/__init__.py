"""The Events extension (SEP-3415): a server tells its clients what has happened, by poll or by push.

A server numbers the events of each type, and keeps the latest in a `History` (history.py). A cursor names a
place in it. A poll and a stream are both a `Reader` (reader.py), which moves a cursor forward and reports a
gap when its place is no longer kept. Replicas agree on the numbers through their store (shared_history.py),
so a cursor is good on any of them.

The client owns every subscription (subscription.py). It keeps the cursor, and asks again from there after any
failure. So each event arrives once and in order, or else `EventsMissed` stands in its place.

Import `EventServer` from `.server` and `EventClient` from `.client`, so that neither side loads the other.
"""

from .declaration import EVENTS, EXTENSION, FORBIDDEN, IDENTIFIER

__all__ = ["EVENTS", "EXTENSION", "FORBIDDEN", "IDENTIFIER"]
