"""Reading a client's events."""


def through(events, kind, /, **fields):
    """The events up to and including the first of this kind with these fields."""
    seen = []
    for event in events:
        seen.append(event)
        if isinstance(event, kind) and all(getattr(event, name) == value for name, value in fields.items()):
            return seen
    raise AssertionError(f"the events ended without a {kind.__name__}: {seen}")


def first(events, kind, /, **fields):
    return through(events, kind, **fields)[-1]


def only(events, *kinds):
    return [event for event in events if isinstance(event, kinds)]


def names(listing):
    return [item.name for item in listing]
