"""`make promises`: what was written or stored with the last release works with today's code."""
