# One Weights & Biases run for each job; offline without a login, or with WANDB_MODE=offline.
_target_: rbsam.tracking.wandb.WandbTracker
project: rbsam
entity: null  # your default one
group: null  # the jobs of a multirun share a group of their own
study: null  # what the dashboards filter runs by; null is the name after +sweeps=
images: false  # true also sends sonar imagery, with its masks
