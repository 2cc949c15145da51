"""The layout of a whole Python program: imports, the model, the optimiser and a main block."""

from collections.abc import Mapping, Sequence
from importlib.resources import files

from ppmle.engines.printing.printer import Printer

_MAIN = """if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # a name may be beyond the code page
    inputs = load(Path(__file__).with_name({data_file}))
    fit = {fit_call}
    for name, estimate in fit["estimates"].items():
        print(name, estimate, "SE", fit["se"][name])
    print("log-likelihood", fit["loglik"])
"""


def python_source(
    printer: Printer,
    functions: Sequence[str],
    *,
    imports: Mapping[str, str],
    script: str,
    fit_call: str,
    data_file: str,
) -> str:
    """Return the text of a program that runs alone.

    Parameters
    ----------
    printer, functions
        The printer, and the model's functions as it printed them.
    imports
        The statement that imports each module, by the module's name. Those unused are left out.
    script
        The file in ``scripts`` that holds the optimiser.
    fit_call
        The expression that fits the model to ``inputs``.
    data_file
        The name of the file, beside the program, that ``inputs`` is read from.
    """
    script_imports, optimiser = read_script(script)
    head = [f'"""Maximum likelihood with {printer.title}, translated from PyMC by ppmle."""']
    head += [f"# {line}" for line in printer.glossary()]
    head += ["", "import sys", script_imports]
    for module, statement in imports.items():
        if any(f"{module}." in function for function in functions):
            head.append(statement)
    main = _MAIN.format(data_file=repr(data_file), fit_call=fit_call)
    return "\n\n\n".join(["\n".join(head), *functions, optimiser, main])


def read_script(name: str) -> tuple[str, str]:
    """Return a script's imports and the rest of its code, without its docstring."""
    text = files("ppmle.engines").joinpath("scripts", name).read_text(encoding="utf-8")
    _, code = text.split('"""\n\n', 1)
    standard_imports, other_imports, rest = code.split("\n\n", 2)
    return f"{standard_imports}\n\n{other_imports}", rest.strip()
