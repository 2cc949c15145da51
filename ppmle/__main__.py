"""``python -m ppmle``."""

from ppmle.cli import main

if __name__ == "__main__":
    main()
