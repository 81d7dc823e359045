"""``python -m decoupled_narx`` is the ``decoupled-narx`` command."""

from decoupled_narx.cli import main

if __name__ == "__main__":
    main()
