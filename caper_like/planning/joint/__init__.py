"""Taking the outputs of other runs as inputs, with --from.

Each @OUTPUT is replaced while the request is checked, so an engine sees plain inputs. `runs/origin_members.py` turns
each name after --from into an origin, which can be looked up again from any folder.

The run keeps its origins, its inputs as they were typed, and the stamp of each file (`runs/sources.py`). From these,
`rerun` takes the outputs anew, `cleanup` knows what is held, and `staleness` tells whether the run is out of date.
Nothing is written into the source runs.

If a sample's new run has the very same outputs, the joint run is given the files that it had before, so that both
engines reuse its tasks.
"""
