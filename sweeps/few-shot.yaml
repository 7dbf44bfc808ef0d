name: few-shot
description: AP against the number of training animals of each species
method: grid
metric: {name: best/val/AP, goal: maximize}
program: experiments.sweeping.cell
command: ["${env}", "${interpreter}", -m, "${program}", --config, "${args_json_file}"]
parameters:
  reference: {value: "CLIP without prompts, animals=all"}
  data.per_species: {values: [10, 30, 100, null]}
  row:
    values:
      - {name: ResNet-50, config: baseline.yaml, model.backbone: resnet50}
      - {name: CLIP without prompts, config: ablation.yaml, model.prompts: false}
      - {name: CLAMP, config: clamp.yaml}
      - {name: Dynamic prompts, config: ablation.yaml}
