"""`distsparse export`."""

from distsparse.cli.options import Output


def export(cube: str, /, *, output: Output, overwrite: bool = False) -> None:
    """Write a result as a table with one row per sample, in input order.

    Parameters
    ----------
    cube
        The output of a finished job.
    output
        The table to write: .csv, .tsv or .parquet.
    overwrite
        Replace a file that is not an unedited earlier export.
    """
    from distsparse.io.export import export
    from distsparse.io.names import counted

    print(f"Wrote {counted(export(cube, output, overwrite=overwrite), 'row')} to {output}")
