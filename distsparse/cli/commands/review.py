"""`distsparse review`."""

import shlex
from typing import Annotated

from cyclopts import Parameter, validators

from distsparse.cli.options import Output

_Size = Annotated[int, Parameter(name=["--samples", "-n"], validator=validators.Number(gte=1))]


def review(cube: str, /, *, output: Output, n: _Size = 50, overwrite: bool = False) -> None:
    """List the samples most worth labelling, and the labels most worth checking.

    Parameters
    ----------
    cube
        A finished clustering, or a classification, whose least certain answers are listed.
    output
        A sheet to fill in, .csv or .xlsx, or an .html page that shows each sample.
    n
        The most samples to list.
    overwrite
        Replace a file that is not an unedited earlier review. One with labels is never replaced.
    """
    from distsparse.io.names import counted
    from distsparse.report.review.writing import saved_name, write_review
    from distsparse.stores.groups import store_kind

    sheet = write_review(cube, output, n, overwrite=overwrite)
    n_checks = sum(map(bool, sheet.get("given", ())))
    tasks = [f"{counted(len(sheet) - n_checks, 'sample')} to label"] * (n_checks < len(sheet))
    tasks += [f"{counted(n_checks, 'label')} to check"] * (n_checks > 0)
    print(f"Wrote {output}: {' and '.join(tasks)}")
    is_page = output.lower().endswith(".html")
    step = "Open it in a browser, and save the labels" if is_page else "Fill in its column 'label'"
    inputs = shlex.quote(cube) if store_kind(cube) == "clustering" else "TRAIN QUERIES"
    labels = shlex.quote(saved_name(output) if is_page else output)
    print(f"{step}. Then run:\n  distsparse cluster {inputs} --labels {labels} -o NEXT.zarr")
