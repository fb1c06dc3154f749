"""
From raw signals to coupling functions
======================================

A slow, lopsided wave drives a fast, spiky one, as breathing drives the heart. Only the signals are known.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from skhocc import PhaseNetworkEstimator, plot
from skhocc.preprocessing import PhaseExtractor

rng, dt = np.random.default_rng(0), 0.01
time = np.arange(60_000) * dt
slow = np.cumsum(1.6 * dt + 0.15 * np.sqrt(dt) * rng.standard_normal(len(time)))
fast = np.cumsum((7.3 + 0.5 * np.sin(slow)) * dt + 0.15 * np.sqrt(dt) * rng.standard_normal(len(time)))
waves = {"breath": np.exp(0.6 * np.cos(slow)), "heart": np.exp(30 * (np.cos(fast) - 1))}
signals = pd.DataFrame(waves, pd.to_timedelta(time, unit="s")) + 0.01 * rng.standard_normal((len(time), 2))

pipeline = make_pipeline(PhaseExtractor(), PhaseNetworkEstimator()).fit(signals)
print(pipeline[0].methods_, pipeline[0].band_, pipeline[-1].edges().to_string(), sep="\n")

_, axes = plt.subplot_mosaic("aa;de;bc", figsize=(10, 9), height_ratios=(1, 1.2, 2), layout="constrained")
signals.set_axis(time).loc[:20].plot(ax=axes["a"], xlabel="seconds", linewidth=1)
plot.rhythm(pipeline, signals, "breath", ax=(axes["d"], axes["e"]))
plot.coupling_function(pipeline, "breath", "heart", ax=axes["b"])
plot.coupling_function(pipeline, "heart", "breath", ax=axes["c"])
plt.show()
