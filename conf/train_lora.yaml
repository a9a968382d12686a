# Train SonarSAM-LoRA on four folds, and score it on the fifth:
#   rbsam train_lora fold=3
#   rbsam train_lora data=ai4shipwrecks data.root=AI4Shipwrecks.zip fold=0
defaults:
  - _self_  # first, so that a trainer of your own can replace the three arguments below
  - common
  - model: lora
  - datamodule: labelled
  - data: demo
  - repeat: none
  - prompt: tight
  - optional schedule: ${data}

fold: null  # held out, 0 to 4; null is fold 0, or the folder's own test part
resume: null  # a stopped run's folder, or its last.ckpt
image_size: 1024  # 448 on the demo
epochs: 30  # 6 on the demo
warmup_epochs: 1
lr: 3.0e-4
weight_decay: 5.0e-5
rank: 4
batch_size: 4  # images in an optimiser step, in each process
accumulate: ${batch_size}  # passes that a batch is split into; fewer need more memory
checkpointing: false  # recompute activations: far less memory, more time
workers: 0  # processes that load and augment images
quality_loss: false  # also train the quality head, which the paper's comparator does not
examples: 2  # overlays of each kind: best, typical and worst change
rule: token0  # the masks in the overlays: token0 or best. Both are always scored
save_masks: false  # write the held-out masks of that rule to predictions/

trainer:
  max_epochs: ${epochs}
  accumulate_grad_batches: ${accumulate}
  log_every_n_steps: 1
