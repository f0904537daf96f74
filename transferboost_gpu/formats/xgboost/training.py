"""The settings that an XGBoost model was trained with.

A file keeps none of them, and a Booster that was loaded from one reports the defaults as if they
were its own. So what a model claims counts only as far as its trees agree.
"""

from dataclasses import dataclass, replace

import numpy as np
import orjson

from ...arrays import Host
from ...source import Ensemble, Training
from .booster import tree_section
from .evidence import Evidence
from .nodes import Nodes
from .objective import read_number, read_numbers
from .penalties import shortest
from .twins import Penalties, same

_STORED = "stored by an earlier refit"
_CONFIGURED = "the Booster's configuration"
_RECOVERED = "recovered from the trees"
_DEFAULTS = {"eta": 0.3, "lambda": 1.0, "alpha": 0.0, "max_depth": 6.0}


@dataclass(frozen=True, eq=False)
class _Claim:
    """Settings that a model says it was trained with.

    Attributes
    ----------
    rate : (n_rounds,) float64
        NaN for the rounds that the claim is not about.
    deliberate
        False if these may be just the defaults that loading a file leaves.
    """

    rate: Host
    training: Training
    deliberate: bool
    origin: str

    @property
    def penalties(self) -> list[Penalties]:
        """The one pair of penalties, with each gain that XGBoost may have used for it."""
        training = self.training
        plain = Penalties(training.reg_lambda, training.reg_alpha)
        bounded = training.max_delta_step or any(training.monotone_constraints or ())
        if bounded and training.reg_alpha:
            return [plain, plain._replace(alpha_in_gain=True)]
        return [plain]


def find_training(
    nodes: Nodes,
    ensemble: Ensemble,
    config: str | None,
    stored: Training | None,
    same_loss: bool,
    positive_weight: float,
) -> Training:
    """``same_loss`` is false if training went on under another objective than was stored."""
    n_rounds, n_features = ensemble.layout.n_rounds, nodes.forest.n_features
    claims, n_stored = [], 0
    if stored is not None:
        claims.append(_stored_claim(stored, n_rounds, n_features))
        n_stored = int(np.isfinite(claims[0].rate).sum())
    configured = None if config is None else _configured_claim(config, n_rounds, n_features)
    if configured is not None:
        claims.append(configured)
    evidence = Evidence(nodes, ensemble, [item for claim in claims for item in claim.penalties])

    if stored is not None and same_loss:
        found = replace(stored, origin=dict(stored.origin))
        if n_stored < n_rounds and not _keeps(evidence, stored.monotone_constraints, n_stored):
            found = replace(found, monotone_constraints=None)
        if n_stored < n_rounds and not same(positive_weight, stored.scale_pos_weight):
            origin = {**found.origin, "scale_pos_weight": "that of the later training"}
            found = replace(
                found, scale_pos_weight=positive_weight, is_unbalance=False, origin=origin
            )
    else:
        found = _find_bounds(evidence, ensemble, configured, n_stored)
        found = replace(found, scale_pos_weight=positive_weight)
    if found.max_delta_step and np.isnan(evidence.rate[n_stored:]).any():
        plausible = np.concatenate([np.zeros(0), *(claim.rate for claim in claims)])
        evidence.measure_clipped_rounds(found.max_delta_step, plausible)

    upheld = [claim for claim in claims if _is_upheld(claim, evidence, n_stored)]
    rate, rate_origin = _settle_rates(evidence.rate, claims, upheld)
    penalties, penalty_origin = _settle_penalties(evidence, claims, upheld)
    origin = {"learning_rate": rate_origin, "reg_lambda": penalty_origin}
    origin = {**found.origin, **origin, "reg_alpha": penalty_origin}
    return replace(
        found,
        learning_rate=rate,
        reg_lambda=None if penalties is None else float(penalties.reg_lambda),
        reg_alpha=None if penalties is None else float(penalties.reg_alpha),
        unfloored_lambda=found.unfloored_lambda if penalty_origin.startswith(_STORED) else None,
        origin={name: text for name, text in origin.items() if text},
    )


def _stored_claim(stored: Training, n_rounds: int, n_features: int) -> _Claim:
    given, signs = stored.learning_rate, stored.monotone_constraints
    assert given is not None
    numbers = np.array([*given, stored.reg_lambda, stored.reg_alpha, stored.max_delta_step])
    if not (len(given) and np.isfinite(numbers).all() and numbers.min() >= 0):
        raise ValueError("a stored setting is out of range")
    if signs is not None and (len(signs) != n_features or not {-1, 0, 1}.issuperset(signs)):
        raise ValueError("the stored monotone constraints do not match its features")
    rate = np.full(n_rounds, np.nan)
    rate[: len(given)] = given[:n_rounds]
    return _Claim(rate, stored, True, _STORED)


def _configured_claim(config: str, n_rounds: int, n_features: int) -> _Claim:
    told = tree_section(orjson.loads(config))["tree_train_param"]
    numbers = {name: read_number(told[name]) for name in (*_DEFAULTS, "max_delta_step")}
    listed = [int(np.sign(sign)) for sign in read_numbers(told["monotone_constraints"])]
    deliberate = any(listed) or any(numbers[name] != usual for name, usual in _DEFAULTS.items())
    signs = (*listed[:n_features], *[0] * (n_features - len(listed)))
    training = Training(
        None,
        numbers["lambda"],
        numbers["alpha"],
        max_delta_step=numbers["max_delta_step"],
        monotone_constraints=signs if deliberate else None,
    )
    return _Claim(np.full(n_rounds, numbers["eta"]), training, deliberate, _CONFIGURED)


def _keeps(evidence: Evidence, signs: tuple[int, ...] | None, first_round: int) -> bool:
    return signs is not None and (not any(signs) or evidence.keeps_order(signs, first_round))


def _find_bounds(
    evidence: Evidence, ensemble: Ensemble, configured: _Claim | None, n_stored: int
) -> Training:
    """Return the leaf clip and the monotone constraints."""
    told = configured.training if configured else Training(None, None, None)
    origin, signs = {}, None
    if _keeps(evidence, told.monotone_constraints, n_stored):
        signs, origin["monotone_constraints"] = told.monotone_constraints, _CONFIGURED
    # One parameter sets both Poisson's hessian and the clip, and a file keeps the former.
    of_poisson = ensemble.objective.parameters.get("poisson_max_delta_step", 0.0)
    for clip, place in (told.max_delta_step, _CONFIGURED), (of_poisson, "the Poisson objective"):
        if clip and evidence.allows_clip(clip):
            origin["max_delta_step"] = place
            break
    else:
        if clip := evidence.find_clip():
            origin["max_delta_step"] = _RECOVERED
    return Training(None, None, None, clip, monotone_constraints=signs, origin=origin)


def _is_upheld(claim: _Claim, evidence: Evidence, n_stored: int) -> bool:
    """Whether a claim can speak for the rounds and settings that the trees say nothing of."""
    first = 0 if claim.origin == _STORED else n_stored
    claimed, measured = claim.rate[first:], evidence.rate[first:]
    both = np.isfinite(claimed) & np.isfinite(measured)
    if both.any():
        return bool(same(measured[both], claimed[both]).all())
    is_bounded = claim.training.max_delta_step or any(claim.training.monotone_constraints or ())
    is_borne_out = any(penalties in claim.penalties for penalties, _ in evidence.stages)
    is_excused = claim.origin == _STORED or is_bounded or is_borne_out or not evidence.has_splits
    return claim.deliberate and (
        bool(is_excused) or evidence.agrees_with(claim.penalties[0], claim.rate)
    )


def _settle_rates(
    measured: Host, claims: list[_Claim], upheld: list[_Claim]
) -> tuple[Host | None, str]:
    rate, origins = np.full(len(measured), np.nan), []
    for claim in claims:
        fits = same(measured, claim.rate) | (np.isnan(measured) & (claim in upheld))
        taken = fits & np.isnan(rate) & np.isfinite(claim.rate)
        if taken.any():
            rate[taken] = claim.rate[taken]
            origins.append(claim.origin)
    taken = np.isnan(rate) & np.isfinite(measured)
    if taken.any():
        values = measured[taken]
        if same(values, middle := np.median(values)).all():
            rate[taken] = shortest(float(middle), 1e-6 * middle)
        else:
            rate[taken] = [shortest(value, 5e-7 * value) for value in values.tolist()]
        origins.append(_RECOVERED)

    gaps, known = np.flatnonzero(np.isnan(rate)), np.flatnonzero(np.isfinite(rate))
    if len(gaps):
        if len(known) < 2:
            return None, ""
        # A gap takes the rate of the nearest two rounds, unless those show a schedule.
        after = np.clip(np.searchsorted(known, gaps), 1, len(known) - 1)
        if not same(rate[known[after - 1]], rate[known[after]]).all():
            return None, ""
        rate[gaps] = rate[known[after]]
        origins.append(f"for {len(gaps)} of {len(rate)} rounds, that of their neighbours")
    return rate, "; ".join(origins)


def _settle_penalties(
    evidence: Evidence, claims: list[_Claim], upheld: list[_Claim]
) -> tuple[Penalties | None, str]:
    penalties, _ = max(evidence.stages, key=lambda stage: stage[1], default=(None, 0))
    if penalties is None:
        for claim in upheld:
            if claim.deliberate or not evidence.has_splits:
                return claim.penalties[0], claim.origin
        return None, ""
    origins = (claim.origin for claim in claims if claim.penalties[0][:2] == penalties[:2])
    origin = next(origins, _RECOVERED)
    if any(
        other and n_rounds and other[:2] != penalties[:2] for other, n_rounds in evidence.stages
    ):
        origin += "; the value of most rounds, as it changed during training"
    return penalties, origin
