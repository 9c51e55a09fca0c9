"""The official extensions, each in a folder of its own, which is loaded when it is first used.

They use only what `mcp_core` makes public, so anybody could have written them.
"""
