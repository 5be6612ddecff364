"""`python -m denoisecli`, which is also how `torchrun -m` starts it."""

from denoisecli.cli.main import main

if __name__ == "__main__":
    main()
