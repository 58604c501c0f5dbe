"""The intercept, the coefficients and the group effects, given the scalars."""

import numpy as np
from scipy import sparse

from bayestwin._support.blocks import blockwise
from bayestwin._support.typing import Floats, Integers
from bayestwin.closed_form.multilevel.gaussian import GaussianBlock, log_diagonal, whitener


class Linear:
    """Maps those components, as they are named, to and from a block's unknowns."""

    def __init__(self, block: GaussianBlock) -> None:
        self._block, self._scalars = block, block.scalars
        n_fixed, factors = len(block.centre) - 1, block.scalars.factors

        # The block's unknowns are heights at the columns' means, where the parameters are at 0.
        # `_to_zero` takes the first to the second, and twice the identity less it takes them back.
        places, start = [np.arange(n_fixed)[:, None]], n_fixed
        for factor in factors:
            places.append(start + np.arange(factor.size).reshape(len(factor.terms), -1))
            start += factor.size
        terms = [range(n_fixed), *(factor.terms for factor in factors)]
        entries = [
            np.broadcast_arrays(-block.centre[list(own), None], at[0], at)
            for own, at in zip(terms, places, strict=True)
        ]
        entries.append((np.ones(start), np.arange(start), np.arange(start)))
        values, rows, columns = (np.concatenate(each, None) for each in zip(*entries, strict=True))
        self._to_zero = sparse.csr_array((values, (rows, columns)), (start, start))
        self._offset = block.centre[-1] * (np.arange(start) == 0)
        self._own_at = places.pop(1 + block.blocks.main)
        self._shared_at = np.concatenate([*places[1:], places[0]], None)
        # Main effects count from the start of their array, and shared unknowns from its end.
        self._places = np.argsort(np.append(self._own_at, self._shared_at))
        self._places[self._shared_at] -= start

    def _sorted_out(self, weights: sparse.csr_array) -> tuple[Floats, Integers, Floats]:
        """Express r sums of linear components in the block's unknowns.

        Return their weights (d, r) on the shared ones, the k main groups (k, r) whose effects enter
        each, and the weights (q, k, r) on those. A sum with fewer groups has weights of 0.
        """
        (q, n_groups), count = self._own_at.shape, weights.shape[0]
        entries = (weights @ self._to_zero).tocoo(copy=False)
        places = self._places[entries.col]
        own = places >= 0
        on_shared = np.zeros((len(self._shared_at), count))
        on_shared[places[~own], entries.row[~own]] = entries.data[~own]
        term, group = np.divmod(places[own], n_groups)
        owner = entries.row[own].astype(np.int64)
        links, link = np.unique(owner * n_groups + group, return_inverse=True)
        slot = link - np.searchsorted(links, owner * n_groups)
        groups = np.zeros((slot.max(initial=0) + 1, count), np.intp)
        loads = np.zeros((q, *groups.shape))
        groups[slot, owner], loads[term, slot, owner] = group, entries.data[own]
        return on_shared, groups, loads

    def conditional(self, weights: sparse.csr_array, x: Floats) -> tuple[Floats, Floats]:
        """Return the means and variances (m, r) of r sums of linear components, given scalars."""
        block, offset = self._block, weights @ self._offset
        on_shared, groups, loads = self._sorted_out(weights)
        rows = np.ascontiguousarray(block.blocks.shared[groups].transpose(2, 3, 0, 1))

        def some(logs: Floats) -> Floats:
            shared = block.shared(logs)
            root, gain = (
                np.einsum("akr,abmkr->bmkr", loads, each.reshape(*each.shape[:3], *groups.shape))
                for each in block.own(logs, groups.ravel())
            )
            pulled = np.einsum("cmkr,cwkr->mwr", gain, rows)
            net = on_shared - pulled[:, :-1]
            spread = shared.root.mT @ net
            mean = offset + pulled[:, -1] + np.einsum("md,mdr->mr", shared.mean, net)
            variance = np.einsum("bmkr,bmkr->mr", root, root)
            return np.stack([mean, variance + np.einsum("mdr,mdr->mr", spread, spread)], axis=1)

        both = blockwise(some, block.cost + rows.size, self._scalars.to_logs(x))
        return both[:, 0], both[:, 1]

    def with_noise(
        self, weights: sparse.csr_array, extra: Floats | None, entries: Integers, x: Floats
    ) -> tuple[Floats, Floats]:
        """Do so for some of the sums, and add noise of ``extra`` times the `variances`."""
        means, variances = self.conditional(weights[entries], x)
        if extra is not None:
            variances += self.variances(x) @ extra[entries].T
        return means, variances

    def variances(self, x: Floats) -> Floats:
        """Return the noise variance, and then each grouping's covariance at the centre."""
        logs = self._scalars.to_logs(x)
        roots = self._scalars.roots(logs, self._block.centre)
        covariances = [(root @ root.mT).reshape(len(x), -1) for root in roots]
        return np.column_stack([self._scalars.noise_variance(logs), *covariances])

    def _own(self, logs: Floats, shared: Floats) -> tuple[Floats, Floats]:
        """Return the main groups' means (q, m, groups) and covariances, given all else."""
        rows = self._block.blocks.shared
        residuals = rows[..., -1:] - rows[..., :-1] @ shared.T
        root, gain = self._block.own(logs, slice(None))
        covariance = np.einsum("admg,bdmg->abmg", root, root)
        return np.einsum("acmg,gcm->amg", gain, residuals), covariance

    def draw(self, logs: Floats, rng: np.random.Generator | None, *, prior: bool) -> Floats:
        """Return a draw for each row of the scalars' logs or, without ``rng``, the means."""
        given = self._block.shared(logs, prior=prior)
        shared, linear = given.mean, np.empty((len(logs), len(self._offset)))
        if rng:
            shared = shared + np.matvec(given.root, rng.standard_normal(shared.shape))
        own, covariance = self._own(logs, shared)
        if rng:
            steps = np.einsum("abmg,cbmg->acmg", covariance, whitener(covariance))
            own += np.einsum("acmg,cmg->amg", steps, rng.standard_normal(own.shape))
        linear[:, self._shared_at], linear[:, self._own_at] = shared, own.swapaxes(0, 1)
        return self._offset + (self._to_zero @ linear.T).T

    def scores(self, logs: Floats, linear: Floats) -> tuple[Floats, Floats]:
        """Return normal scores, and the log density of the components and the rows together."""
        linear = linear - self._offset
        linear += linear - (self._to_zero @ linear.T).T
        given, shared = self._block.shared(logs), linear[:, self._shared_at]
        mean, covariance = self._own(logs, shared)
        white, gaps = whitener(covariance), linear[:, self._own_at].swapaxes(0, 1) - mean
        linear[:, self._own_at] = np.einsum("abmg,bmg->mag", white, gaps)
        scores = np.linalg.solve(given.root, (shared - given.mean)[..., None])
        linear[:, self._shared_at] = scores[..., 0]
        return linear, (
            given.log_marginal
            + log_diagonal(white).sum(axis=1)
            - np.linalg.slogdet(given.root)[1]
            - (linear**2 + np.log(2 * np.pi)).sum(axis=1) / 2
        )
