"""The errors that blame the input or the surroundings, rather than the program.

A message names an option by its keyword, in backticks: `id_column`, or `on_invalid='skip'`. The
command line turns those into its flags.
"""


class InputError(ValueError):
    """Bad data or parameters. The message says what is wrong, where, and what to do."""


class JobError(OSError):
    """A failure of the cluster or the store rather than of the input. The message names it."""


class Stopped(JobError):
    """The job was cancelled, or has lost its hold on the output."""


class UnfitCluster(InputError):
    """The job is sound, but these workers cannot run it."""
