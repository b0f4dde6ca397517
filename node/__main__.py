"""`python -m boneage.node` is the `boneage` command."""

from boneage.node.cli import main

if __name__ == "__main__":
    main()
