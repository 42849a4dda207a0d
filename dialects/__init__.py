"""adlir's dialects: `mem`, `simt`, `ad`, `host`, `rt` and `ptx`.

`signature`, `hosted` and `formula` describe attribute contents that the runtime reads too, so
neither they nor this file import xDSL.
"""

FORMAT = 1
"""The version of the IR text, stored in the module attribute `adlir.format`."""
