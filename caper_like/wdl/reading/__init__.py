"""From the text of a WDL to its checked syntax tree.

Both engines use this reader. `wdl/parser.py` takes a bundle through its three steps:

1. `document_parser.parse` reads a file as it is written, by recursive descent, into a `tree.Document`. Every node has
   a span, comments are kept, and it never raises.
2. `checker.analyse` links names and finds types. It keeps them beside the tree, and gives each mistake as a
   `Diagnostic`.
3. `lowering.lower` makes what an engine runs.

A file is parsed once, when it is bundled. Its flat copy and Cromwell's copy are edits at that tree's spans.

miniwdl's parser is not used: it refuses real pipelines such as WARP's Multiome, drops `hints`, and takes longer to
import than this one takes to read most files.
"""
