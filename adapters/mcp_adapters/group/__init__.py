"""Many servers in one client.

The decisions are in `mcp_core.gateway.group`. Here, `roster.py` and `base.py` write each of the group's
methods once, as a generator of the things to wait for, and `aio.py` and `threads.py` do the waiting.
"""
