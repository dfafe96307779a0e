"""`python -m rdcodec.cli`."""

from rdcodec.cli.main import main

if __name__ == "__main__":
    main()
