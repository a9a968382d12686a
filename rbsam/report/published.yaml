# The results that Dai and He (Mathematics 14(21):4080, 2026) publish for AI4Shipwrecks.
# Nothing here was measured by rbsam. The figures are sorted by backbone, and then by the report's
# table, column and row. † marks what the paper measured with the boxes of its Table 1.
version: 1

vit_b:
  name: ViT-B
  # The report's first table: each figure, and where the paper has it.
  key_figures:
    Selected block: [B1, Figure 3]
    Its score Q: [+0.1662, Section 4.2]
    "SAM, tight boxes: best-score IoU (%)": [27.23, Table 4]
    "RB-SAM, tight boxes: best-score IoU (%)": [32.45, Table 4]
    Gain with tight boxes (points): [+5.22, from Table 4]
    Gain with boxes grown 20% (points): [+4.27, from Table 4]
    Sites at which best-score IoU rises: [17 of 25, Section 4.2 †]
    Rank of the selected block by best-score IoU: [1 of 12, Table 8 †]
    SonarSAM-LoRA, token-0 IoU (%): [36.63, Table 1 †]
    Sets of 100 images that agree (%): [84.0, Table 3]
    Settings of the constants that agree: [95 of 125, Section 4.4]
    Time of exhaustive evaluation over time of selection: [15.7, Table 5]
    Extra time of an inference (%): [+3.8, Section 4.6]
  notes:
    main: >-
      Table 1 has 25.52 (token-0) and 26.60 (best-score) for SAM, 31.18 and 31.85 for B1, and 36.63
      and 30.46 for SonarSAM-LoRA †. The figures that stand under ours are those for tight boxes,
      from Table 4. The paper's folds cannot be recovered exactly.
    fold_tests: Section 4.2 †.
    site_tests: Section 4.2 †.
    examples: Figure 4.
    prompts: Table 4 and Section 4.4.
    selection: Figure 3 and Section 4.2.
    score_rules: Table 2 †.
    reference_size: Table 3 and Figure 5.
    composition: Section 4.4.
    constants: Section 4.4. There B1 is selected under 76% of the settings, and B10 under 24%.
    score_against_iou: Section 4.2 †.
    left_out: Section 4.2 †. There B1 is selected for all 25 sites.
    fixed_repeats: Section 4.3 †.
    energy_by_fold: Table 6. There the energy falls by 8.64 to 12.51% in each of its own folds.
    energy_by_image: Table 7 †. Its text leaves open which images its correlation covers.
    cost: Table 5. It times an RTX 4070 Ti, with selection in fp16 and the rest in TF32.
    repeatability: Section 4.5.
  tables:
    main:
      Block: {RB-SAM: B1}
      Best-score IoU: {SAM: 27.23, RB-SAM: 32.45}
    fold_tests:
      Token-0: {Mean gain: +5.66, Standard deviation: 3.68}
      Best-score: {Mean gain: +5.25, Standard deviation: 4.12}
    site_tests:
      Token-0: {Mean gain: +4.73, Sites that gain: 19 of 25, "Swap test, p": 0.005178}
      Best-score: {Mean gain: +2.56, Sites that gain: 17 of 25, "Swap test, p": 0.037055}
    prompts:
      Token-0 SAM: {Whole image: 2.62}
      Token-0 RB-SAM: {Whole image: 3.90}
      Best-score SAM: {Tight: 27.23, Grown 10%: 22.25, Grown 20%: 17.50, Whole image: 2.54}
      Best-score RB-SAM: {Tight: 32.45, Grown 10%: 27.26, Grown 20%: 21.77, Whole image: 3.70}
    selection:
      Q: {B1: +0.1662, B2: +0.0855}
      Images with q > 0: {B1: 73}
    score_rules:
      Choice: {Full: B1, No drift: B1, Median: B1, Terminal minus drift: B2, Local only: B6}
      IoU change:
        {Full: +5.25, No drift: +5.25, Median: +5.25, Terminal minus drift: -0.63, Local only: -0.09}
      Rank: {Full: 1, No drift: 1, Median: 1}
    reference_size:
      Prefix choice:
        {25: B1, 50: B1, 75: B1, 100: B1, 200: B1, 300: B1, 400: B1, 500: B1, 600: B1, 700: B1,
         800: B1, 900: B1, 1000: B1}
      Top-two gap: {100: 0.0806, 1000: 0.0312}
      Draws that agree (%):
        {25: 63.6, 50: 75.8, 75: 76.8, 100: 84.0, 200: 95.8, 300: 98.6, 400: 99.2, 500: 100.0,
         600: 100.0, 700: 100.0, 800: 100.0, 900: 100.0, 1000: 100.0}
    composition:
      Draws that agree (%): {Uniform: 84.0, Stratified by site: 93.8}
    constants:
      Share (%): {B1: 76.0, B10: 24.0}
      Of the 25 at λ = 0.25: {B1: 25, B10: 0}
    score_against_iou:
      Token-0:
        Spearman of Q and IoU: +0.028
        Gain over a random pick: +5.19
        Gap to the best: 0.00
        "Draws: gain over a random pick": +4.28
        "Draws: gap to the best": 0.91
        "Draws: in the top three (%)": 84.8
        "Random pick: in the top three (%)": 25.0
      Best-score:
        Spearman of Q and IoU: -0.091
        Gain over a random pick: +5.10
        Gap to the best: 0.00
        "Draws: gain over a random pick": +4.22
        "Draws: gap to the best": 0.87
        "Draws: in the top three (%)": 84.8
        "Random pick: in the top three (%)": 25.0
    left_out:
      Token-0:
        "Prefix: gain over a random pick": +4.16
        "Prefix: 95% interval": "[+1.50, +7.69]"
        "Prefix: gap to the best": 0.89
        "Draws: gain over a random pick": +3.29
        "Draws: 95% interval": "[+1.15, +6.13]"
        "Draws: gap to the best": 1.76
        "Draws: in the top three (%)": 62.06
        "Random pick: gap to the best": 5.05
      Best-score:
        "Prefix: gain over a random pick": +2.88
        "Prefix: 95% interval": "[+1.05, +5.08]"
        "Prefix: gap to the best": 1.60
        "Draws: gain over a random pick": +2.23
        "Draws: 95% interval": "[+0.79, +3.99]"
        "Draws: gap to the best": 2.24
        "Draws: in the top three (%)": 44.60
        "Random pick: gap to the best": 4.48
    left_out_choices:
      Sites: {B1: 25}
    fixed_repeats:
      Token-0: {RB-SAM: +5.66}
      Best-score:
        {RB-SAM: +5.25, "First, B0": -2.25, "Middle, B5": +0.89, "Last, B11": -0.18, Random: +0.16}
    energy_by_image:
      Token-0:
        Images whose energy falls: 984 of 1320
        "Of those, IoU rises": 579
        "Of those, IoU falls": 403
        Their mean gain: +4.03
        Spearman of energy drop and gain: +0.259
      Best-score:
        Images whose energy falls: 984 of 1320
        "Of those, IoU rises": 535
        "Of those, IoU falls": 449
        Their mean gain: +2.38
        Spearman of energy drop and gain: +0.150
    cost:
      Images: {Selection: 100, Exhaustive evaluation: 100}
      Median pass (s): {Selection: 9.331, Exhaustive evaluation: 146.393}
      Range (s): {Selection: 9.185 to 9.637, Exhaustive evaluation: 143.917 to 159.469}
      Peak (GiB): {Selection: 0.389, Exhaustive evaluation: 2.876}
      Models that need labels: {Selection: 2, Exhaustive evaluation: 13}
    inference:
      Mean (ms): {SAM: 119.8, RB-SAM: 124.4}
      Peak (MiB): {SAM: 2771, RB-SAM: 2771}
    repeatability:
      Identical scores: {First and second run: 60 of 60}

vit_l:
  name: ViT-L
  key_figures:
    Selected block: [B22, Table 8]
    Rank of the selected block by best-score IoU: [5 of 24, Table 8 †]

vit_h:
  name: ViT-H
  key_figures:
    Selected block: [B1, Table 8]
    Rank of the selected block by best-score IoU: [1 of 32, Table 8 †]

# Each row here names its own backbone, so it holds for the report of any.
all:
  notes:
    backbones: Table 8 †.
  tables:
    backbones:
      Choice: {vit_b: B1, vit_l: B22, vit_h: B1}
      RB-SAM IoU: {vit_b: 31.85, vit_l: 32.55, vit_h: 32.41}
      Rank: {vit_b: 1 of 12, vit_l: 5 of 24, vit_h: 1 of 32}
