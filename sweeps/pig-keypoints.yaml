name: pig-keypoints
description: Keypoints of all animals in a frame
method: grid
metric: {name: best/test/PDJ, goal: maximize}
program: experiments.sweeping.cell
command: ["${env}", "${interpreter}", -m, "${program}", --config, "${args_json_file}"]
parameters:
  table: {value: keypoints}
  row:
    values:
      - {name: YOLOv8-pose, config: pig-keypoints.yaml}
