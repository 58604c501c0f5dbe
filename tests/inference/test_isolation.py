"""Sampling neither disturbs the caller's PyMC nor is disturbed by it, and Ctrl-C stops it."""

import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pymc as pm
import pytensor
import pytest

import bayestwin as bt
from bayestwin.inference import row_groups
from bayestwin.inference.whitening import Whitening
from tests.families import fitted


def test_an_open_model_and_single_precision_change_nothing():
    model, X, y = fitted("regression")
    alone = model.sample(X, y, draws=300, seed=1)
    with pm.Model() as mine, pytensor.config.change_flags(floatX="float32"):
        inside = model.sample(X, y, draws=300, seed=1)
        assert pm.modelcontext(None) is mine
        assert pytensor.config.floatX == "float32"
    assert not mine.named_vars
    assert inside.equals(alone)


def test_threads_get_the_draws_of_one_thread():
    models = [fitted("regression", seed=seed)[0] for seed in range(4)]

    def draws(model):
        return model.sample(seed=1)["posterior"]

    alone = list(map(draws, models))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(draws, models * 5))
    assert all(ours.equals(theirs) for ours, theirs in zip(together, alone * 5, strict=True))


def interrupt_at(call, function, interrupt=lambda: signal.raise_signal(signal.SIGINT)):
    calls = count()

    def interrupted(*arguments, **options):
        if next(calls) == call:
            interrupt()
        return function(*arguments, **options)

    return interrupted, calls


@pytest.mark.parametrize("sampler", ["pymc", "smc"])
def test_ctrl_c_stops_pymcs_samplers_at_once(monkeypatch, sampler):
    handler = signal.getsignal(signal.SIGINT)
    interrupted, calls = interrupt_at(200, Whitening.pull_back)
    monkeypatch.setattr(Whitening, "pull_back", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fitted("gaussian")[0].sample(sampler=sampler, seed=1)
    assert next(calls) == 201
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_run_that_pymc_cut_short_is_not_audited(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(pm.NUTS, "step", interrupt_at(50, pm.NUTS.step, interrupt)[0])
    x = fitted("gaussian")[1]
    with pytest.raises(KeyboardInterrupt):
        bt.compare(bt.BayesianGaussian(), x, sampler="pymc", draws=20, tune=20, chains=2, seed=1)


def test_ctrl_c_leaves_no_half_filled_replicas(monkeypatch):
    trace = pm.sampling.forward._DefaultTrace
    monkeypatch.setattr(trace, "insert", interrupt_at(5, trace.insert)[0])
    model, x, _ = fitted("gaussian")
    textbook = model.twin_pair().textbook(x, None, None)
    with pytest.raises(KeyboardInterrupt):
        row_groups.replicate(textbook, model.posterior_.sample((1, 20), 1), seed=1)
