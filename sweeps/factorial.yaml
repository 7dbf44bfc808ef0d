name: factorial
description: Every combination of the spatial loss L_S, the feature loss L_Q and attention A
method: grid
metric: {name: best/val/AP, goal: maximize}
program: experiments.sweeping.cell
command: ["${env}", "${interpreter}", -m, "${program}", --config, "${args_json_file}"]
parameters:
  config: {value: ablation.yaml}
  model.spatial_loss: {values: [false, true]}
  model.feature_loss: {values: [false, true]}
  model.attention: {values: [false, true]}
