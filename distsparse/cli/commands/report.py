"""`distsparse report`."""

from distsparse.cli.options import Output


def report(cube: str, /, *, output: Output, overwrite: bool = False) -> None:
    """Show a result as one self-contained page.

    Parameters
    ----------
    cube
        The output of a finished job.
    output
        The .html page to write. An experiment's figure can also be .pdf, .svg or .png.
    overwrite
        Replace a file that is not an unedited earlier report.
    """
    from distsparse.report.page import write_report

    write_report(cube, output, overwrite=overwrite)
    print(f"Wrote {output}")
