"""``python -m mindrecord``."""

from mindrecord.cli import main

if __name__ == "__main__":
    main()
