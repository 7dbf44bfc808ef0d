# Pigs from above (Guo et al., 2025). The sigmas are the paper's k_human, which COCO's AP doubles.
keypoints: [tail, back, shoulder, nose, left_ear, right_ear]
sigmas: [0.089, 0.107, 0.079, 0.026, 0.035, 0.035]
pck_reference: [back, shoulder]
k:
  human: [0.089, 0.107, 0.079, 0.026, 0.035, 0.035]
  pig: [0.464, 0.429, 0.342, 0.482, 0.485, 0.482]
pairs:
  - [left_ear, right_ear]
limbs:
  - [tail, back]
  - [back, shoulder]
  - [shoulder, nose]
  - [shoulder, left_ear]
  - [shoulder, right_ear]
