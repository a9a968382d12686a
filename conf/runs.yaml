# Where runs go, and how they log. Microseconds keep simultaneous runs apart.
hydra:
  run:
    dir: outputs/${hydra.job.name}/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: multirun/${hydra.job.name}/${now:%Y-%m-%d_%H-%M-%S_%f}
  job:
    name: ${hydra.job.config_name}
  hydra_logging:
    root:
      level: WARNING  # its line for each job would drown a multirun's table
  job_logging:
    root:
      level: WARNING
    loggers:
      rbsam:
        level: INFO
    handlers:
      file:
        encoding: utf-8
    formatters:
      simple:
        format: "%(message)s"
  callbacks:
    check_folder:
      _target_: rbsam.jobs.folders.CheckFolder
      job: ${hydra.job.name}
    summarise:
      _target_: rbsam.jobs.multirun.Summarise
