"""`python -m tolman` is the `tolman` command."""

from ._command import main

if __name__ == "__main__":
    main()
