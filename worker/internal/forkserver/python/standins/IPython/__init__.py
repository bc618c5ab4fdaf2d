"""Stands in for IPython in a session whose image lacks it, since notebook code imports its `display`."""


def get_ipython() -> None:
    """There is no shell, which makes libraries behave as they do in a script."""
