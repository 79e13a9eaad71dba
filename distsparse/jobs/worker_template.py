"""Importing this turns a process into the template from which local workers are forked."""

import gc
import importlib
import signal

signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the command that started it.
gc.disable()
for module in (
    "dask.array",
    "distsparse.jobs.classify.launch",
    "distsparse.jobs.cluster.launch",
    "distsparse.jobs.dask.teams",
):
    importlib.import_module(module)
importlib.import_module("distsparse.kernels.compiled").load_compiler()
gc.freeze()  # No collection then touches these objects, so the workers go on sharing their memory.
gc.enable()
