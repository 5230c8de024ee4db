"""The data and the words in a plot, which are read without rendering it."""

import numpy as np
from matplotlib.axes import Axes


def _joined(pieces: list) -> np.ndarray:
    return np.concatenate([np.empty((0, 2)), *(np.ma.filled(each, np.nan) for each in pieces)])


def drawn(ax: Axes) -> dict[str, object]:
    legend = ax.get_legend()
    texts = [*ax.texts, *(legend.get_texts() if legend else [])]
    return {
        "words": [ax.get_title(), ax.get_xlabel(), ax.get_ylabel(), *(t.get_text() for t in texts)],
        "scales": [ax.get_xscale(), ax.get_yscale()],
        "limits": np.array([ax.get_xlim(), ax.get_ylim()]),
        "lines": [line.get_xydata() for line in ax.lines],
        "points": _joined([each.get_offsets() for each in ax.collections]),
        "bands": _joined([path.vertices for each in ax.collections for path in each.get_paths()]),
        "patches": _joined(
            [each.get_patch_transform().transform(each.get_path().vertices) for each in ax.patches]
        ),
    }
