"""Handwritten digits, from the data set bundled with scikit-learn."""

from typing import Literal

from wsnsim.data.objects.source import OBJECT_SOURCES, FeatureSource, ObjectDataset
from wsnsim.randomness import Seed


@OBJECT_SOURCES.add
class Digits(FeatureSource):
    """1,797 images of 8 × 8 pixels in 10 classes, by E. Alpaydin and C. Kaynak."""

    kind: Literal["digits"] = "digits"

    def load_dataset(self, seed: Seed) -> ObjectDataset:
        from sklearn.datasets import load_digits

        digits = load_digits()
        return self.build_dataset(digits.data, digits.target, digits.feature_names)
