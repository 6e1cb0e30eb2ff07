"""`python -m aloha_act`, the same as `aloha-act`."""

from aloha_act.cli import main

if __name__ == "__main__":
    main()
