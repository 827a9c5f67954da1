"""Internal. MindRecord as files; the package root exports the public names."""
