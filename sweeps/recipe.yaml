name: recipe
description: The tuned recipe against the paper's, and against ResNet-50 with the tuned crops and as much time
method: grid
metric: {name: best/val/AP, goal: maximize}
program: experiments.sweeping.cell
command: ["${env}", "${interpreter}", -m, "${program}", --config, "${args_json_file}"]
parameters:
  # The epochs below match the rows' times at this scale alone.
  scale: {value: cpu}
  row:
    values:
      - {name: Dynamic prompts, config: ablation.yaml}
      - {name: Tuned, config: [ablation.yaml, tuned.yaml]}
      - {name: "Tuned, 3 epochs", config: [ablation.yaml, tuned.yaml], trainer.max_epochs: 3}
      - name: ResNet-50, 17 epochs
        config: baseline.yaml
        model.backbone: resnet50
        data: {image_size: 192, padding: 1.1, zoom: 0.1}
        trainer: {max_epochs: 17, check_val_every_n_epoch: 6}
