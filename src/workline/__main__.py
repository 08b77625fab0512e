"""`python -m workline`."""

from workline.cli import main

if __name__ == "__main__":
    main()
