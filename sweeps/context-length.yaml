name: context-length
description: The number of learnt context vectors, q
method: grid
metric: {name: best/val/AP, goal: maximize}
program: experiments.sweeping.cell
command: ["${env}", "${interpreter}", -m, "${program}", --config, "${args_json_file}"]
parameters:
  config: {value: ablation.yaml}
  published: {value: context-length}
  reference: {value: q=8}
  model.context_length: {values: [4, 6, 8, 10, 12]}
