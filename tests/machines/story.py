"""Steps for `runs.play`: short scenes that set up a race, and one run that touches every feature."""


def _steps(*steps):
    return [(name, arguments, True) for name, *arguments in steps]


def hurried(target, values):
    """The result comes while progress is still being held back."""
    return _steps(("call", target), ("report", 0, values), ("finish", 0))


def overtaken(kind, delay, gap):
    """A list changes again while the answer to its refresh is on the way."""
    return _steps(
        ("delay", "down", delay),
        ("remove", kind, "b"),
        ("put", kind, "a", 3),
        ("wait", gap),
        ("stall", "down", True),
        ("wait", 0.1),
        ("put", kind, "b", 3),
        ("call", "plain"),
        ("wait", 0.1),
        ("stall", "down", False),
    )


def restless(changes):
    """The first page keeps changing while the later ones are fetched, and at some point stops."""
    turns = [step for turn in range(changes) for step in (("put", "tools", "a", turn), ("wait", 0.25))]
    return _steps(("delay", "up", 0.1), ("delay", "down", 0.1), *turns)


def interview(target, first, second):
    rounds = [[("ask", 0, kinds), *[("wait", 0.3), ("answer", 0)] * len(kinds)] for kinds in (first, second)]
    return _steps(("call", target), *rounds[0], ("wait", 0.3), *rounds[1], ("wait", 0.3))


def race(target, delay, gap, cancel_first):
    """A cancellation and the finish cross, and then somebody asks what became of the task."""
    one, other = ("cancel", 0), ("finish", 0)
    one, other = (one, other) if cancel_first else (other, one)
    start = [("call", target), ("become_task", 0), ("wait", 0.1), ("delay", "up", delay)]
    return _steps(*start, one, ("wait", gap), other, ("wait", 0.5), ("follow", 0), ("delay", "up", 0))


def swap(held, added, delay):
    """Things change just as a new subscription replaces the stream that would have told of them."""
    changes = [("update", held), ("put", "tools", "c", 4)]
    return _steps(("subscribe", held), ("delay", "up", delay), ("subscribe", added), *changes)


def _work(target):
    return _steps(
        ("call", target),
        ("report", 0, [1]),
        ("log", 0, "error"),
        ("ask", 0, ["sample", "roots"]),
        ("wait", 0.3),
        ("answer", 0),
        ("wait", 0.3),
        ("ask", 0, ["form"]),
        ("wait", 0.3),
        ("answer", 0),
        ("finish", 0),
        ("wait", 0.3),
    )


STORY = [
    *_steps(("subscribe", "note://a"), ("update", "note://a"), ("put", "resources", "a", 1), ("wait", 0.3)),
    *_work("plain"),
    *_work("task"),
    *_steps(("call", "prompt"), ("finish", 0), ("call", "resource"), ("finish", 0, "protocol error")),
    *_steps(("call", "task"), ("cancel", 0), ("call", "plain"), ("cancel", 0), ("unsubscribe", "note://a")),
]


def growth(target, kind, how, latency):
    """A list is read just after a call has changed it, while an earlier read may still be on the way."""
    return _steps(
        ("read", kind),
        ("call", target),
        ("delay", "down", latency),
        ("grow", 0, kind, how),
        ("wait", latency + 0.01),
        ("read", kind),
    )
