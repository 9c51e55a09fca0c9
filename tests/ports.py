"""A port for a program that must be told its port before it starts."""

import socket


def free_port():
    """Nothing listens there, and for about a minute the system gives it to nobody who asks for any port.

    A connection is left on it in TIME_WAIT. A server that sets SO_REUSEADDR can still bind it by number.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return listener.getsockname()[1]
