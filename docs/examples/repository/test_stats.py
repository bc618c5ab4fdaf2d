import unittest

from stats import median


class Median(unittest.TestCase):
    def test_one_value(self) -> None:
        self.assertEqual(median([7]), 7)

    def test_unsorted(self) -> None:
        self.assertEqual(median([9, 1, 2]), 2)

    def test_even_count(self) -> None:
        self.assertEqual(median([1, 2, 3, 4]), 2.5)
