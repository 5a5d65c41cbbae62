"""Every reach into another library's internals.

Each is guarded: if a later release of that library drops it, tprod is slower and still right.
"""
