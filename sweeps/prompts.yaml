name: prompts
description: Templates T_p and conditional tokens P_q, against CLAMP
method: grid
metric: {name: best/val/AP, goal: maximize}
program: experiments.sweeping.cell
command: ["${env}", "${interpreter}", -m, "${program}", --config, "${args_json_file}"]
parameters:
  config: {value: ablation.yaml}
  published: {value: prompts}
  row:
    values:
      - {name: CLAMP, model: {templates: false, conditional: false}}
      - {name: Templates, model: {templates: true, conditional: false}}
      - {name: Conditional tokens, model: {templates: false, conditional: true}}
      - {name: Dynamic prompts, model: {templates: true, conditional: true}}
