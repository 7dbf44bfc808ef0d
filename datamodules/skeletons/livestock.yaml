# LivestockKeypoints (Yiwei Wang et al.), with its authors' sigmas. A name with no side is on the side in view.
keypoints:
  - mouth
  - eye
  - ear
  - neck
  - shoulder
  - chest
  - hip
  - tail
  - elbow
  - l_fore_wrist
  - l_fore_foot
  - r_fore_wrist
  - r_fore_foot
  - hind_knee
  - l_hind_hock
  - l_hind_foot
  - r_hind_hock
  - r_hind_foot
sigmas: [0.015, 0.014, 0.020, 0.045, 0.045, 0.045, 0.045, 0.045, 0.045, 0.050, 0.051, 0.050, 0.051, 0.045, 0.050, 0.051, 0.050, 0.051]
pairs:
  - [l_fore_wrist, r_fore_wrist]
  - [l_fore_foot, r_fore_foot]
  - [l_hind_hock, r_hind_hock]
  - [l_hind_foot, r_hind_foot]
limbs:
  - [mouth, eye]
  - [eye, ear]
  - [ear, neck]
  - [neck, shoulder]
  - [shoulder, chest]
  - [chest, hip]
  - [hip, tail]
  - [shoulder, elbow]
  - [elbow, l_fore_wrist]
  - [l_fore_wrist, l_fore_foot]
  - [elbow, r_fore_wrist]
  - [r_fore_wrist, r_fore_foot]
  - [hip, hind_knee]
  - [hind_knee, l_hind_hock]
  - [l_hind_hock, l_hind_foot]
  - [hind_knee, r_hind_hock]
  - [r_hind_hock, r_hind_foot]
