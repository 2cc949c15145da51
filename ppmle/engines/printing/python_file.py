"""The layout of a whole Python program: imports, the model, its scripts and a main block."""

import re
from collections.abc import Mapping, Sequence
from importlib.resources import files

from ppmle.engines.printing.printer import Printer

_MAIN = """if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # a name may be beyond the code page
    inputs = load(Path(__file__).with_name({data_file}))
"""
# The statements that report the result of a search, which is called fit.
PRINT_FIT = [
    'for name, estimate in fit["estimates"].items():',
    '    print(name, estimate, "SE", fit["se"][name])',
    'print("{objective}", fit["loglik"])',
]


def python_source(
    printer: Printer,
    functions: Sequence[str],
    *,
    imports: Mapping[str, str],
    scripts: Sequence[str],
    main: Sequence[str],
    data_file: str,
) -> str:
    """Return the text of a program that runs alone.

    Parameters
    ----------
    printer, functions
        The printer, and the model's functions as it printed them.
    imports
        The statement that imports each name. Those unused are left out.
    scripts
        The files in ``scripts`` to copy in. One of them defines ``load``.
    main
        The statements that do something with ``inputs``.
    data_file
        The name of the file, beside the program, that ``inputs`` is read from.
    """
    script_imports, codes = zip(*map(read_script, scripts))
    words = set(re.findall(r"\w+", " ".join([*functions, *main])))
    statements = ["import sys", *(line for text in script_imports for line in text.splitlines())]
    statements += [statement for name, statement in imports.items() if name in words]
    head = [f'"""{printer.heading()}"""', *(f"# {line}" for line in printer.remarks())]
    head += ["", *sorted(set(statements) - {""}, key=lambda line: (line[0] == "f", line))]
    body = "".join(f"    {line}\n" for line in main)
    body = body.replace("{objective}", printer.description.objective_name)
    ending = _MAIN.format(data_file=repr(data_file)) + body
    return "\n\n\n".join(["\n".join(head), *functions, *codes, ending])


def script_text(name: str) -> str:
    """Return the text of a file in ``scripts``."""
    return files("ppmle.engines").joinpath("scripts", name).read_text(encoding="utf-8").rstrip()


def read_script(name: str) -> tuple[str, str]:
    """Return a Python script's imports and the rest of its code, without its docstring."""
    _, code = script_text(name).split('"""\n\n', 1)
    standard_imports, other_imports, rest = code.split("\n\n", 2)
    return f"{standard_imports}\n\n{other_imports}", rest.strip()
