"""Evolved features under a classifier of your own, in a scikit-learn pipeline.

python examples/evolved_features.py
"""

from skimage import data, util
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpedge.train import GPClassifier

images, labels = [], []
for name in ("brick", "grass", "gravel"):
    tiles = util.view_as_blocks(getattr(data, name)(), (64, 64))[::2, ::2].reshape(-1, 64, 64)
    images += list(tiles)
    labels += [name] * len(tiles)

# The search is inside the pipeline, so each fold evolves its features without the images that score it.
pipeline = make_pipeline(GPClassifier("abcp", generations=5, folds=0), StandardScaler(), LogisticRegression())
print(f"accuracy: {cross_val_score(pipeline, images, labels, cv=3).mean():.2f}")
