"""Private to rldb: the services that it runs in Python, apart from the PyTorch companion.

Each module without an underscore is one, with a function `serve(link, cleanup)`.
"""
