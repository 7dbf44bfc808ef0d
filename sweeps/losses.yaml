name: losses
description: The spatial loss L_S, the feature loss L_Q and attention A, added in turn
method: grid
metric: {name: best/val/AP, goal: maximize}
program: experiments.sweeping.cell
command: ["${env}", "${interpreter}", -m, "${program}", --config, "${args_json_file}"]
parameters:
  config: {value: ablation.yaml}
  published: {value: losses}
  row:
    values:
      - {name: Baseline, model: {spatial_loss: false, feature_loss: false, attention: false}}
      - {name: L_S, model: {spatial_loss: true, feature_loss: false, attention: false}}
      - {name: L_S + L_Q, model: {spatial_loss: true, feature_loss: true, attention: false}}
      - {name: L_S + L_Q + A, model: {spatial_loss: true, feature_loss: true, attention: true}}
