name: pig-posture
description: Posture by cross-validation
method: grid
metric: {name: best/test/mean_recall, goal: maximize}
program: experiments.sweeping.cell
command: ["${env}", "${interpreter}", -m, "${program}", --config, "${args_json_file}"]
parameters:
  row:
    values:
      - {name: MLP, config: posture-mlp.yaml}
      - {name: ResNet-18, config: posture-resnet18.yaml}
      - {name: YOLOv8-pose, config: posture-yolo.yaml}
  data.fold: {values: [0, 1]}
