# How pictures, mosaics and sonar lines are read.
input_crs: null  # such as EPSG:32619, for world files and projected XTF navigation that lack one
pixel_size: null  # metres, or [across,down], for pictures that are not georeferenced
band: null  # the band of a picture that holds the echoes, from 1; null is its luminance, or band 1
polarity: normal  # or inverted, for a sonar that draws echoes dark

xtf:
  frequency: high  # or low, in a dual-frequency file
  port_order: auto  # or far_first, near_first: how the port samples are stored
  heading: sensor  # or course, over the ground
  declination: 0  # degrees east, added to the sensor's heading if that is magnetic
  layback: null  # metres from the fix back to the sonar; null takes what is recorded
  altitude: null  # metres above the seabed; null takes what is recorded, or tracks the bottom
  max_aspect: 5  # pixels that are longer than this are stretched for the model; 1 makes them square
