"""`distsparse export`."""

from distsparse.cli.options import Output


def export(
    cube: str, /, *, output: Output, copy_of: str | None = None, overwrite: bool = False
) -> None:
    """Write a result as a table with one row per sample, in input order.

    Parameters
    ----------
    cube
        The output of a finished job.
    output
        The table to write: .csv, .tsv or .parquet. An .h5ad is a copy of the job's AnnData input,
        with the answers in obs. A .tif is a raster's map of labels and confidence.
    copy_of
        For an .h5ad, which of a clustering's several inputs to copy.
    overwrite
        Replace a file that is not an unedited earlier export.
    """
    from distsparse.io.export import export
    from distsparse.io.names import counted

    n_rows = export(cube, output, copy_of=copy_of, overwrite=overwrite)
    noun = "pixel" if output.lower().endswith((".tif", ".tiff")) else "row"
    print(f"Wrote {counted(n_rows, noun)} to {output}")
