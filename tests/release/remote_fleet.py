"""A program that runs the release's replicas for `MixedFleet`, which gives it a connection's descriptor."""

import sys
import types
from multiprocessing.connection import Connection

from tests.stores.fleet import Fleet  # The release's.


class RemoteFleet(Fleet):
    def __init__(self, store):
        super().__init__(types.SimpleNamespace(store=lambda: store), "asyncio")

    def poll(self):
        return None if self.happened.empty() else self.next()

    def set_go(self):
        self.go.set()

    def add_tool(self, url, name):
        self.servers[url].add_tool(lambda: "", name=name)

    def resource_updated(self, url, uri):
        self.servers[url].resource_updated(uri)


if __name__ == "__main__":
    connection = Connection(int(sys.argv[1]))
    while True:
        fleet, method = RemoteFleet(connection.recv()), None
        while method != "close":
            method, arguments, options = connection.recv()
            connection.send(getattr(fleet, method)(*arguments, **options))
