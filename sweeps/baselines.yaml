name: baselines
description: The image-only networks and CLAMP, against dynamic prompts
method: grid
metric: {name: best/val/AP, goal: maximize}
program: experiments.sweeping.cell
command: ["${env}", "${interpreter}", -m, "${program}", --config, "${args_json_file}"]
parameters:
  published: {value: baselines}
  reference: {value: Dynamic prompts}
  grid: {value: [SimpleBaseline ResNet-50, HRNet-w32, CLAMP, Dynamic prompts]}
  row:
    values:
      - {name: SimpleBaseline ResNet-50, config: baseline.yaml, model.backbone: resnet50}
      - {name: SimpleBaseline ResNet-101, config: baseline.yaml, model.backbone: resnet101}
      - {name: Lite-HRNet-18, config: baseline.yaml, model.backbone: lite_hrnet_18}
      - {name: Lite-HRNet-30, config: baseline.yaml, model.backbone: lite_hrnet_30}
      - {name: CPM, config: baseline.yaml, model.backbone: cpm}
      - {name: MobileNetV2, config: baseline.yaml, model.backbone: mobilenetv2_100}
      - {name: ViTPose-S, config: baseline.yaml, model.backbone: vitpose_s}
      - {name: Hourglass, config: baseline.yaml, model.backbone: hourglass}
      - {name: ShuffleNetV1, config: baseline.yaml, model.backbone: shufflenet_v1}
      - {name: ShuffleNetV2, config: baseline.yaml, model.backbone: shufflenet_v2}
      - {name: CSPNeXt-m, config: baseline.yaml, model.backbone: cspnext_m}
      - {name: HRNet-w32, config: baseline.yaml, model.backbone: hrnet_w32}
      - {name: HRNet-w48, config: baseline.yaml, model.backbone: hrnet_w48}
      - {name: CLAMP, config: clamp.yaml}
      - {name: Dynamic prompts, config: ablation.yaml}
