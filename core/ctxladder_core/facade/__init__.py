"""All that the front end may import. Unlike the public API in `ctxladder_core`, it may change between releases.

There is one module for each need, so that a command loads only what it uses.
"""
