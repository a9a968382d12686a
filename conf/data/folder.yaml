# Any folder of images, also nested. For evaluation: images/ with masks/ or labels/ beside it.
_target_: rbsam.data.datasets.folder
root: null
targets: foreground  # all of a mask is one target; or classes: each value is its own
table: null  # a CSV with the columns image, and site or group or both
pattern: null  # or a regular expression on file names, such as (?P<site>.+)_(?P<group>\d+)_
folds: auto  # site where there are two sites or more, else group
band: null  # the band that holds the echoes, from 1; null is the luminance, or else band 1
polarity: normal  # or inverted, for a sonar that draws echoes dark
