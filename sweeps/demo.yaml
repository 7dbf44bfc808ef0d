name: demo
description: Dynamic prompts against CLAMP
method: grid
metric: {name: best/val/AP, goal: maximize}
program: experiments.sweeping.cell
command: ["${env}", "${interpreter}", -m, "${program}", --config, "${args_json_file}"]
parameters:
  config: {value: ablation.yaml}
  row:
    values:
      - {name: CLAMP, model: {templates: false, conditional: false}}
      - {name: Dynamic prompts, model: {templates: true, conditional: true}}
