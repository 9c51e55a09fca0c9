"""This release. It is not read from the package's metadata, which is slow to load."""

VERSION = "0.2.0"
