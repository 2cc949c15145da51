"""The command line, built on ppmle's public API.

Each command has the module of its name. MODEL, FILE and their options become one ``ModelRequest``
(``options``, ``request``), which reads the table (``files``) and builds the models
(``model_functions``). Results leave through ``outputs``, and everything else through ``messages``.

``--help`` must be instant, so outside ``files`` NumPy, pandas and PyMC are imported only inside
functions or for type checking, and annotations such as ``ppmle.Fit`` are never evaluated.
"""

import io
import os
import sys

import click

from ppmle.cli.compare import compare
from ppmle.cli.exit_codes import ReportingGroup
from ppmle.cli.export import export
from ppmle.cli.fit import fit
from ppmle.cli.models import models
from ppmle.cli.simulate import simulate


@click.group(cls=ReportingGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ppmle", message="ppmle %(version)s")
def cli() -> None:
    """Maximum likelihood for PyMC models, on a CSV, TSV, xlsx or Parquet file.

    \b
    Examples:
      ppmle models
      ppmle fit gamma servings.csv
      ppmle fit gamma weibull lognormal servings.csv
      ppmle fit logistic_regression births.xlsx --formula "low ~ age + smoke"
      ppmle simulate gamma servings.csv --n 10,100

    \b
    Exit codes:
      0  done
      2  bad input: an argument, a file, the data or the model
      3  bad fit: unidentified, no maximum, or failed
      4  a cross-check disagrees
    """


cli.add_command(compare)
cli.add_command(export)
cli.add_command(fit)
cli.add_command(models)
cli.add_command(simulate)


def main() -> None:
    """Run the command line."""
    # Nothing here needs a C compiler, so PyTensor should neither use one nor warn of its absence.
    os.environ.setdefault("PYTENSOR_FLAGS", "cxx=")
    os.environ["MPLBACKEND"] = "Agg"  # plots go to files, never to a window
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    cli(prog_name="ppmle")
