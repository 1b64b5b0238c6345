"""The fork server: the code that runs inside a sandbox.

It is sent as source when a server starts, so that any image with Python can run it. It imports
only the standard library and its own modules, by relative name.
"""
