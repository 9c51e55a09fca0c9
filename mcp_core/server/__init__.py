"""The server's state machine.

It has three levels, and each lives no longer than the one above it, except that a task may outlive its
session.

- A `Hub` (hub.py) is one server. It owns what every client shares: the registry of tools, prompts and
  resources, the announcer of their changes, the running tasks, and the agenda of actions and timers.
- A `ServerSession` (session.py) is one connection. It is open, then perhaps draining, and then closed. It
  does not belong to an era: a request that carries its revision in `_meta` is served by that alone
  (SEP-2575), and any other by what `initialize` agreed (2025-11-25, basic/lifecycle).
- A `ServerCall` (call.py) is one request. Its state is its `phase`, and `PHASES` lists every move.

A call is born `parked`, which means that the core has it and no handler does. dispatch.py looks its method up
in the table of its revision, and the function that it finds does one of three things:

1. It replies at once, as for a list or a ping. The call is `finished`, and was never stored.
2. It holds the call and leaves it parked until something else happens, as for `subscriptions/listen`, or
   for a `tasks/get` that waits for the store.
3. It holds the call and asks for a slot (slots.py). The call is `queued` until it has one, and then
   `running`. Entering `running` gives the driver an `Invoke`; the core never calls a handler itself.

The driver ends a run with `ServerSession.respond`. A result or an error finishes the call. `InputRequired`
starts a round (rounds.py). In the stateless era the questions are the response, so the call is finished, and
the client's retry is a new call that carries the old one's state. In the handshake era, and in a task, the
call is parked until the answers come, and then asks for a slot again.

A cancellation, a closed connection or an expired task makes a call `aborted`, from any phase that is not
final. If it was running, the driver gets an `Abort`, and whatever the handler says later is ignored.

Two facts about a call are independent. Its `phase` is about the work. `pending` is about the response: it is
true while the session's `Inbound` (inbound.py) holds the request and owes the client an answer. They usually
end together. A task (tasks.py) is the case in which they do not: the client is answered with the task's id,
and the same call works on in the hub's slots, with its outcome going to a stored record.

Changes run the other way. Editing the registry marks a list as changed, and the announcer (announcer.py)
waits for the burst to end and sends each listener one notice. If a change is made while a call is held, its
notice goes out ahead of that call's response, so the client does not act on the result with an old list. Over
stateless HTTP, where the notice has another stream, the result's `_meta` names the changed lists instead.

This file imports nothing, so that using one module of the server does not load the others.
"""
