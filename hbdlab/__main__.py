"""``python -m hbdlab``."""

from hbdlab.cli import main

if __name__ == "__main__":
    main()
