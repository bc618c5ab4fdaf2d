"""The fork server, and what runs a program or a cell in one of its forks.

A cold interpreter imports `wire`, `report`, `plots` and `output` before the program
starts. Those import nothing that `python3` has not already loaded, so that a
program's own `json.py` or `typing.py` still wins.
"""

HOME = "/home/user"
