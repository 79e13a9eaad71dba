"""What the commands that run experiments print and draw."""

import logging
import math

from distsparse.cli.options import RunOptions
from distsparse.cli.running import check_side_file, run_command
from distsparse.errors import InputError
from distsparse.experiments.job import ExperimentJob
from distsparse.report.experiments import experiment_table
from distsparse.report.page import write_report
from distsparse.stores.cubes import open_cube

logger = logging.getLogger(__name__)

_PLOT_FORMATS = (".png", ".pdf", ".svg", ".html")
_COLUMNS = {"error": "error %", "standard_error": "±", "paper": "paper %"}


def run_experiment(job: ExperimentJob, plot: str | None, running: RunOptions) -> bool:
    """Run `job`, print its table and save its plot. Return False if it was left running."""
    if plot and not plot.lower().endswith(_PLOT_FORMATS):
        raise InputError(f"--plot must end in {', '.join(_PLOT_FORMATS)}; got {plot}.")
    if plot:
        check_side_file(plot, job, running)
    if not run_command(job, running):
        return False
    cube = open_cube(job.output)
    table = experiment_table(cube)
    order = [name for name in (*_COLUMNS, "rounds", "seconds") if name in table]
    print(cube.attrs["title"])
    print(table[order].rename(columns=_COLUMNS).to_string(float_format=_number, na_rep=""))
    if plot:
        write_report(cube, plot, overwrite=running.overwrite)
    else:
        try:
            write_report(cube, plot := f"{job.output.removesuffix('.zarr')}.png")
        except InputError:  # Nobody has named this file, so nobody has agreed to lose it.
            logger.info("%s is left as it is. Name another file with --plot.", plot)
            return True
    logger.info("The plot is in %s.", plot)
    return True


def _number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.2f}"
