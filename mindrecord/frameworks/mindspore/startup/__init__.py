"""``mindrecord run`` puts this folder on PYTHONPATH, so that Python runs ``sitecustomize``."""
