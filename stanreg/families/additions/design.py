"""A survey's design: its primary sampling units, and the strata from which they were drawn."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Design:
    """Clusters that were drawn with replacement within strata. Without clusters, each observation is one."""

    #: Each row's cluster, and each cluster's stratum, counted from zero.
    cluster_of: np.ndarray
    stratum_of: np.ndarray
    stratum_labels: pd.Index

    @classmethod
    def of(cls, strata: pd.Series, clusters: pd.Series) -> "Design":
        """The design of rows with these labels. A cluster's label may be used again in another stratum."""
        stratum_codes, labels = pd.factorize(strata)
        cluster_codes, _ = pd.factorize(clusters)
        pairs, cluster_of = np.unique([stratum_codes, cluster_codes], axis=1, return_inverse=True)
        return cls(cluster_of.ravel(), pairs[0], pd.Index(labels))

    @property
    def stratum_sizes(self) -> np.ndarray:
        return np.bincount(self.stratum_of)

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.stratum_of) - len(self.stratum_labels)

    def variance_of_total(self, values: np.ndarray) -> np.ndarray:
        """The covariance matrix, over repeated samples, of the column sums of rows x variables."""
        totals = pd.DataFrame(values).groupby(self.cluster_of).sum()
        means = totals.groupby(self.stratum_of).transform("mean").to_numpy()
        sizes = self.stratum_sizes[self.stratum_of, None]
        # A refit may leave a stratum one cluster. Measuring that from the overall mean errs on the wide side.
        centres = np.where(sizes > 1, means, totals.mean().to_numpy())
        deviations = (totals.to_numpy() - centres) * np.sqrt(sizes / np.maximum(sizes - 1, 1))
        return deviations.T @ deviations
