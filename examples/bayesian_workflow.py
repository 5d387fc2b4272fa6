"""The whole Bayesian workflow on the Wisconsin breast cancer table: check, fit, check, extend in PyMC, and predict.

The table is split in three. Of 40 tumors we know everything. Of 229 we pretend to know only how many were malignant,
as a registry would report it. The other 300 are the test. It writes three pictures to the current folder.
"""

import arviz as az
import matplotlib.pyplot as plt
import pymc as pm
import xarray
from sklearn.metrics import log_loss

import bnens
from bnens import bayes


def save_forest_plot(draws: xarray.Dataset, title: str, file: str) -> None:
    """The same call draws it in both generations of ArviZ."""
    az.plot_forest(draws, combined=True)
    figure = plt.gcf()
    figure.set_size_inches(9, 4.5)
    figure.suptitle(title)
    figure.savefig(file, bbox_inches="tight")
    plt.close(figure)


table = bnens.datasets.load_sample("breast_cancer").sample(frac=1, random_state=0)
table = table.rename(columns={"worst radius": "radius", "worst texture": "texture", "class": "diagnosis"})
features = ["radius", "texture"]
study, registry, test = table[:40], table[40:269], table[269:]
X, y = study[features], study["diagnosis"]
patients = test[features].sort_values("radius")[40::50]

model = bnens.NaiveBayesClassifier(numeric={"radius": [14, 17], "texture": [25]}).fit(X, y)
exact = bayes.sample_posterior(model, X, y, draws=500, chains=2, random_state=0)

# 1. The prior check. Before any row is seen, each patient could have almost any risk.
prior_risk = bayes.predict_draws(model, patients, posterior=exact["prior"]).sel({"class": "malignant"}, drop=True)
low, high = prior_risk.quantile([0.05, 0.95]).to_numpy()
print(f"Under the prior, nine risks in ten lie between {low:.2f} and {high:.2f}.")
save_forest_plot(prior_risk.to_dataset(name="patient"), "P(malignant) under the prior", "prior_risk.png")

# 2. The fit.
print(f"\n{az.summary(exact, var_names=['p_diagnosis', 'p_radius'])[['mean', 'sd']]}")

# 3. The posterior check. Would the fitted network produce rows like these?
flagged = bayes.check(model, X, y, random_state=0).query("flagged")
print(f"\nWhat the network cannot reproduce: {list(flagged['features']) or 'nothing'}")

# 4. The extension. A total with no rows behind it is evidence that no table of counts can hold.
n_malignant = (registry["diagnosis"] == "malignant").sum()
with bayes.to_pymc(model) as extended:
    share = extended["p_diagnosis"][list(model.classes_).index("malignant")]
    pm.Binomial("registry", n=len(registry), p=share, observed=n_malignant)
    sampled = pm.sample(500, tune=500, chains=2, cores=1, nuts_sampler="pymc", random_seed=0, progressbar=False)
shares = sampled["posterior"]["p_diagnosis"].to_dataset(name="with the registry")
shares["the study alone"] = exact["posterior"]["p_diagnosis"]
save_forest_plot(shares, "The share of each diagnosis", "shares.png")

# 5. The prediction. The result is a classifier like any other.
classifier = bayes.from_posterior(model, sampled)
print()
for name, fitted in {"the study alone": model, "with the registry": classifier}.items():
    print(f"Test log loss, {name}: {log_loss(test['diagnosis'], fitted.predict_proba(test[features])):.3f}")
# Without a test set, leaving each study row out asks the same, though 40 rows say little.
ranking = bayes.compare({"the study alone": model, "with the registry": classifier}, X, y)
print(f"\n{ranking[['elpd_loo', 'elpd_diff', 'dse', 'pareto_k']].round(2)}")
risk = bayes.predict_draws(classifier, patients).sel({"class": "malignant"}, drop=True)
save_forest_plot(risk.to_dataset(name="patient"), "P(malignant) under the extended model", "risk.png")
bnens.save(classifier, "tumors.bnens")
