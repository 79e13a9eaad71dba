"""`distsparse convert`."""

from dataclasses import asdict

from distsparse.cli.options import Output, encoder_setting
from distsparse.io.options import DEFAULT_OPTIONS, ReadOptions


def convert(
    source: str,
    /,
    *,
    output: Output,
    overwrite: bool = False,
    encoder: str | None = None,
    reading: ReadOptions = DEFAULT_OPTIONS,
) -> None:
    """Copy a file or folder into a chunked data set, from which workers read their own blocks.

    Parameters
    ----------
    source
        A file, folder or URL in any supported format.
    output
        The data set to write, such as data.zarr.
    overwrite
        Replace a store that is already at the output.
    encoder
        Store the vectors that a pretrained model makes of the photos or the text: auto, a name on
        the hub, or a folder.
    """
    from distsparse.io.convert import convert
    from distsparse.io.names import counted

    options = asdict(reading) | encoder_setting(encoder)
    n_samples = convert(source, output, overwrite=overwrite, **options)
    print(f"Wrote {counted(n_samples, 'sample')} to {output}")
