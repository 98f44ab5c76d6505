"""The runs page: server-rendered, with nothing loaded from the network.

`pages` has the routes, and each view has a module and a Jinja template. The views use what the commands use:
`diagnose` for causes and tasks, and `manage` for states and usage. `file_access` alone decides which files may be
served.

The page works without scripts. static/page.js fetches a live page again every 2 s, and changes only the nodes that
differ.
"""
