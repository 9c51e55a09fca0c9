"""The client's state machine.

A `ClientSession` takes messages, the application's calls and the time, and gives actions. Inside it are three
machines. Each keeps its state in one field, and moves only as its table `STATES` allows. docs/states.md draws
the tables.

The connection (lifecycle.py) is one machine for the whole life of the session:

    connecting -> negotiating -> ready -> backing off -> connecting -> ...

Era detection (detection.py) is made anew each time the connection is `negotiating`. It probes with
`server/discover`, falls back on `initialize`, and reports a revision or an error exactly once.

A call (call.py) is one machine for each thing that the application asks for:

    waiting -> sent -> ended
               sent -> between rounds -> sent      the server needs input first
               sent -> polling -> ended            the server made a task
               sent -> waiting                     the server refused the request without running it

A call is not a request. A request is one id on the wire and gets one response (machine/requests.py). A call
may use many requests, or none if a cache can answer it, and ends with exactly one `Completed` or `Failed`.
outbound.py decides when a call may go ahead and ends it; call_flow.py decides what its next step is.

The machines are linked by four rules:

1. A call is sent only while the connection is `ready` and the server is reading. Until then it queues.
2. When the connection is lost, every call that has left `waiting` fails. The server may have run it, so
   sending it again is the application's decision. Calls that are still `waiting` go to the next connection,
   unless there is no prospect of one.
3. A request that is known not to have run is sent again, once for each call.
4. What the client wants outlives a connection, and what it has learnt does not. Subscriptions
   (subscriptions.py) are made again, and cached lists (catalog.py) count as stale until they are refetched.

Everything from the server enters through dispatch.py. Whether the server asks for input with a request of its
own, in a round or through a task, the driver sees the same `Asked` (questions.py).

This file imports nothing, so that importing one module of the client does not load the rest.
"""
