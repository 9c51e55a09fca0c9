"""Serves the server objects of the official SDK and of FastMCP, by running their own request handlers.

`recognition.py` tells which SDK an object is from. `official_v1.py`, `official_v2.py` and `fastmcp.py` hold
all that touches each SDK's insides, behind the interface of `sdk.py`. `server.py` makes a `Server` of one,
whose providers hand every request to `running.py`. No SDK is imported before the application has done so.
"""
