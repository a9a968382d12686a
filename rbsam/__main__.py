"""`python -m rbsam`, for where the `rbsam` command is not on the path."""

from rbsam.cli import main

if __name__ == "__main__":
    main()
