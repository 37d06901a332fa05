"""The Hungarian method, which gives each position its own group of ads at the highest total gain."""

import numpy as np

from cyp_model.jit import kernel

BARRED = -1e12  # The gain of a column that no row may take. There must be enough others.


@kernel
def assign(gains: np.ndarray) -> np.ndarray:
    """The column of each row, by shortest augmenting paths: rows^2 x columns steps at most."""
    rows, columns = gains.shape
    row_price = np.zeros(rows)
    column_price = np.zeros(columns + 1)
    slack = np.zeros(columns + 1)
    owner = np.zeros(columns + 1, np.int64)  # its row, plus one
    came_from = np.zeros(columns + 1, np.int64)
    reached = np.zeros(columns + 1, np.int64)  # by which row's path, plus one
    for new in range(1, rows + 1):
        at = columns  # A spare column holds the new row until its path is found.
        owner[at] = new
        for column in range(columns):
            slack[column] = np.inf
        while owner[at]:
            reached[at] = new
            row = owner[at] - 1
            step = np.inf
            nearest = at
            for column in range(columns):
                if reached[column] != new:
                    cost = -gains[row, column] - row_price[row] - column_price[column]
                    if cost < slack[column]:
                        slack[column] = cost
                        came_from[column] = at
                    if slack[column] < step:
                        step = slack[column]
                        nearest = column
            if nearest == at:  # Only a gain that is not finite can do this; take any column.
                while reached[nearest] == new:
                    nearest -= 1
                came_from[nearest] = at
            for column in range(columns + 1):
                if reached[column] == new:
                    row_price[owner[column] - 1] += step
                    column_price[column] -= step
                else:
                    slack[column] -= step
            at = nearest
        while at != columns:
            owner[at] = owner[came_from[at]]
            at = came_from[at]
    chosen = np.zeros(rows, np.int64)
    for column in range(columns):
        if owner[column]:
            chosen[owner[column] - 1] = column
    return chosen
