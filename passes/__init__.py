"""Analyses and rewrites, IR in and IR out. `adlir.passes.registry` lists the passes."""
