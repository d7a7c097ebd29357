"""`python -m wsnsim` is the same as `wsnsim`."""

from wsnsim.cli import main

if __name__ == "__main__":
    main()
