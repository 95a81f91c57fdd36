"""Agreement with R, SPSS and SAS, on every library and on both paths."""

import numpy as np
import pytest

import discrim
from cases import agree, confusion, every_case, load
from textbook import close

PRIORS = {"proportional": None, "equal": "equal"}


def verdicts(case, prefix, posterior, predicted, priors):
    table = confusion(case.codes, predicted)
    return {
        f"{prefix}.posterior": posterior[case.rows],
        f"{prefix}.predicted": predicted,
        f"{prefix}.confusion": table,
        f"{prefix}.hit_rate": np.mean(predicted == case.codes),
        f"{prefix}.error_rate": priors @ (1 - table.diagonal() / table.sum(axis=1)),
    }


def outputs(rule, X):
    return rule.posterior(X), rule.classify(X), rule.priors


@every_case
def test_canonical_functions(library, name):
    case = load(name)
    width = min(case.X.shape[1], case.k - 1)

    def analyse(X, codes):
        s = discrim.scatter(X, codes, case.k)
        axes, on_axes = discrim.canonical(s), discrim.linear_rule(s, n_functions=width)
        unsigned = {
            "counts": s.weights,
            "means": s.means,
            "canonical.eigenvalues": axes.eigenvalues,
            "canonical.proportion": axes.shares,
            "canonical.correlations": axes.correlations,
        }
        signed = {
            "raw_coefficients": axes.coefficients,
            "constants": axes.constants,
            "standardized_within": axes.standardized,
            "centroids": axes.centroids,
            "scores": axes.transform(X),
        }
        return (
            unsigned,
            signed,
            on_axes.mahalanobis(X),
            on_axes.typicality(X, "chi2"),
            s.within,
            s.between,
        )

    found, signed, distances, typicality, W, B = library.run(analyse, case.X, case.codes)
    standardized = signed["standardized_within"]
    assert (standardized.sum(axis=0) > 0).all()
    signs = np.sign(standardized[abs(standardized).argmax(axis=0), range(width)])  # R's files' rule
    signed["scores"] = signed["scores"][case.rows]
    found |= {f"canonical.{key}": values * signs for key, values in signed.items()}
    found["canonical.squared_distances"] = distances[case.rows]
    found["canonical.typicality"] = typicality[case.rows]
    agree(case, found | {"anova.ss_within": W.diagonal(), "anova.ss_between": B.diagonal()})


@every_case
@pytest.mark.parametrize("kind", PRIORS)
def test_linear_rule(library, name, kind):
    case = load(name)

    def analyse(X, codes):
        s = discrim.scatter(X, codes, case.k, pooled=True)
        rule = discrim.linear_rule(s, PRIORS[kind])
        coefficients, constants = rule.classification_functions()
        found = {
            "pooled_covariance": rule.model.covariances[0, ...],
            "log_det_pooled": rule.model.log_determinants[0],
            "pairwise.D2": rule.mahalanobis(s.means),
            f"lda.{kind}.priors": rule.priors,
            f"lda.{kind}.classification_coefficients": coefficients,
            f"lda.{kind}.classification_constants": constants,
        }
        return found, rule.mahalanobis(X), outputs(rule, X)

    found, distances, results = library.run(analyse, case.X, case.codes)
    found["mahalanobis"] = distances[case.rows]
    agree(case, found | verdicts(case, f"lda.{kind}", *results))


@every_case
@pytest.mark.parametrize("kind", PRIORS)
def test_quadratic_rule(library, name, kind):
    case = load(name)

    def fit(X, codes):
        return discrim.quadratic_rule(discrim.scatter(X, codes, case.k), PRIORS[kind])

    if case.computed["qda"] is None:
        singular = case.computed["log_det_groups"].index(None)
        status = discrim.Status.SINGULAR_CLASS
        library.refuses(fit, case.X, case.codes, status=status, match=f"class {singular} ")
        return

    def analyse(X, codes):
        rule = fit(X, codes)
        means = discrim.scatter(X, codes, case.k).means
        return rule.model.log_determinants, rule.mahalanobis(means), outputs(rule, X)

    volumes, distances, results = library.run(analyse, case.X, case.codes)
    priors = results[2]  # SAS leaves equal priors out of these distances
    generalized = distances + volumes - (2 * np.log(priors) if np.ptp(priors) else 0)
    found = {"log_det_groups": volumes, f"qda.{kind}.generalized_distances": generalized}
    agree(case, found | verdicts(case, f"qda.{kind}", *results))


@every_case
@pytest.mark.parametrize("setting", [0, 1])
def test_regularized_rule(library, name, setting):
    case = load(name)
    gamma, pooling = (case.computed["rda"][setting][key] for key in ("gamma", "lambda"))

    def analyse(X, codes):
        s = discrim.scatter(X, codes, case.k)
        return outputs(
            discrim.quadratic_rule(s, None, gamma, pooling, shrinkage_target="identity"), X
        )

    agree(case, verdicts(case, f"rda.{setting}", *library.run(analyse, case.X, case.codes)))


@every_case
def test_estimator_with_text_labels(engine, name):
    case = load(name)
    model = discrim.LDA().fit(case.X, case.labels)
    assert model.classes_.tolist() == case.groups
    predicted = np.searchsorted(case.groups, model.predict(case.X))
    results = model.predict_proba(case.X), predicted, model.priors_
    agree(case, verdicts(case, "lda.proportional", *results))


def test_bordeaux_as_spss_prints_it(engine):
    wines, case = discrim.load_bordeaux(), load("bordeaux")
    model = discrim.LDA().fit(wines.X, wines.y)
    close(model.eigenvalues_.round(5), [3.27886, 0.13857])
    standardized = [[0.750, 0.547, -0.198, -0.445], [-0.004, -0.430, 0.935, 0.469]]
    close(model.canonical_.standardized.T.round(3), standardized)
    close(model.canonical_.constants.round(3), [-32.876, 2.165])
    close(model.transform(case.new_data).round(5), [[-2.02768, 0.56940]])
    assert model.predict(case.new_data).tolist() == ["poor"]
    on_axes = discrim.LDA(n_functions=2).fit(wines.X, wines.y)
    quadratic = discrim.QDA().fit(wines.X, wines.y)
    found = {
        "lda.proportional.new_posterior": model.predict_proba(case.new_data),
        "qda.proportional.new_posterior": quadratic.predict_proba(case.new_data),
        "new_cases.squared_distances": on_axes.mahalanobis(case.new_data),
    }
    agree(case, found)
