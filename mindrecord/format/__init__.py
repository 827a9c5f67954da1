"""Internal. The MindRecord format as bytes; docs/format.md describes it."""
