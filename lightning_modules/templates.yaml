# Sentences about animal pose, by where the keypoint's name stands. Each keypoint draws one.
start:
  - "{} of an animal"
  - "{} in this animal's pose"
  - "{}, a body keypoint"
  - "{} as the animal poses"
middle:
  - "the {} of the animal"
  - "the animal's {} in this pose"
  - "the {} on its body"
  - "an animal's {} as a keypoint"
end:
  - "an animal pose showing the {}"
  - "an animal pose with its {}"
  - "the animal's pose includes the {}"
  - "a keypoint of the animal: {}"
