"""Many servers behind one hub, with no I/O.

A gateway is a server to its clients and a client to its backends. It is made of the ordinary parts: one `Hub`
serves the clients, and each connection to a backend is a `ClientSession`. They share one agenda, so a driver
sees a single machine. The gateway takes from that agenda the actions that an application would handle
(`Invoke`, `Completed`, `Asked` and so on), and turns each into an input for the other side. No message is
passed on as it came, which is why a client of either era can use a backend of either era.

Lists flow from the backends to the clients. A `Backend` (backend.py) follows one server's lists and health.
The `Catalog` filters and renames the items, and puts each in the hub with a `Route` back to its backend. The
hub then lists them and announces their changes as it would for any server.

Calls flow the other way. `Admission` sees each request before the hub dispatches it, and holds it while a
list that it needs is being fetched. The `Invoke` that follows starts a `Relay` (relay.py), which makes the
gateway's own call to the backend and carries progress, questions and the outcome back.

The backend and the relay each keep their state in one field, with a table named `STATES`.

Clients must not see each other's traffic, though they share connections. Each side has its own request ids,
progress tokens and task ids. Where a backend's question or log does not name its call, `Attribution` passes
it on only if there is just one client that it can be for. An isolated backend avoids the doubt by giving
each client a connection of its own.
"""

from .gateway import Gateway
from .spec import BackendSpec

__all__ = ["BackendSpec", "Gateway"]
