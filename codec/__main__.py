"""`python -m rdcodec`."""

from rdcodec.cli.main import main

if __name__ == "__main__":
    main()
